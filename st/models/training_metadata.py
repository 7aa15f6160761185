"""The record of what st trained a model to do."""

from collections.abc import Mapping
from typing import Literal
from unicodedata import normalize

from pydantic import BaseModel, ConfigDict, Field

from st.errors import ModelError
from st.models.checkpoint import Checkpoint
from st.text.normalization import strip_case_and_punctuation

TRAINING_METADATA_KEY = "st"


class TrainingMetadata(BaseModel):
    """The "st" object of config.json. A model that st did not train has the defaults."""

    model_config = ConfigDict(extra="forbid", frozen=True, validate_by_name=True, serialize_by_alias=True)

    version: Literal[1] = 1
    # The (source, target) languages of its text output. Equal languages mean transcription or, for a text
    # model, the restoration of case and punctuation.
    pairs: tuple[tuple[str, str], ...] = ()
    # The pairs that it translates into speech units. They all have the same target.
    s2u_pairs: tuple[tuple[str, str], ...] = Field(
        default=(), validation_alias="voiced", serialization_alias="voiced"
    )
    codebook: str = ""  # identifies the codebook of those units
    # The languages whose training text had no case or punctuation.
    unpunctuated_langs: tuple[str, ...] = Field(
        default=(), validation_alias="plain", serialization_alias="plain"
    )
    stand_ins: dict[str, str] = {}  # maps each added language to the existing one whose tag it reuses
    # The duration of the longest training clip.
    max_duration_s: float = Field(
        default=0, ge=0, le=3600, validation_alias="longest_s", serialization_alias="longest_s"
    )

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> TrainingMetadata:
        """Read the metadata of `checkpoint`. Raise `ModelError` if its format version is unknown."""
        record = checkpoint.config.get(TRAINING_METADATA_KEY, {})
        if record.get("version", 1) != 1:
            raise ModelError(f"{checkpoint.name} was trained by a later release of st: upgrade.")
        return cls.model_validate(record)

    @property
    def is_trained(self) -> bool:
        """Whether st trained or fine-tuned the model."""
        return bool(self.pairs or self.s2u_pairs)

    @property
    def sources(self) -> list[str]:
        """The distinct source languages of all pairs, in order."""
        return list(dict.fromkeys(source for source, _ in self.pairs + self.s2u_pairs))

    @property
    def targets(self) -> frozenset[str]:
        """The languages into which it translates as text."""
        return frozenset(target for source, target in self.pairs if source != target)

    @property
    def s2u_target(self) -> str | None:
        """The language of its speech units, if it has any."""
        return self.s2u_pairs[0][1] if self.s2u_pairs else None

    def add_stand_in_tags(self, tags: Mapping[str, int]) -> dict[str, int]:
        """Return the language `tags`, with an entry for each language of `stand_ins`."""
        return {**tags, **{added: tags[existing] for added, existing in self.stand_ins.items()}}

    def normalize_source(self, text: str, source: str, target: str) -> str:
        """Normalize a text model's input `text` as it was in training for `source` and `target`."""
        if source in self.unpunctuated_langs or source == target:
            return strip_case_and_punctuation(text)
        return normalize("NFC", text)
