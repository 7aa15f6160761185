"""The config of a trained vocoder, which converts discrete speech units to audio."""

from pydantic import BaseModel, ConfigDict

from st.errors import ModelError, Setting
from st.models.checkpoint import Checkpoint
from st.models.family import Model
from st.models.native import LayerCount, Size
from st.models.training_metadata import TrainingMetadata

VOCODER_MODEL_TYPE = "st-vocoder"


class VocoderConfig(BaseModel):
    """The "design" object of a vocoder's config.json."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    lang: str
    codebook: str  # identifies the codebook of its units
    units: Size  # the number of units
    width: Size
    hidden_size: Size  # of the feed-forward blocks
    kernel: Size  # the convolutions' kernel size
    unit_layers: LayerCount
    frame_layers: LayerCount

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> VocoderConfig:
        """Read the config. Raise `ModelError` if it is not a vocoder's, and `ValueError` if it is invalid."""
        if checkpoint.config["model_type"] != VOCODER_MODEL_TYPE:
            raise ModelError(t"{checkpoint.name} is no vocoder: train one with {Setting('task', 'vocoder')}.")
        TrainingMetadata.from_checkpoint(checkpoint)  # checks the format version
        config = cls.model_validate(checkpoint.config["design"])
        # This check prevents a corrupt config from allocating more memory than its weights could fill.
        layer_count = config.unit_layers + config.frame_layers
        min_parameters = (config.units + (config.hidden_size + config.kernel) * layer_count) * config.width
        if min_parameters > sum(path.stat().st_size for path in checkpoint.list_weight_files()):
            raise ValueError("its design is larger than its weights")
        return config


def check_vocoder(config: VocoderConfig, name: str, model: Model) -> None:
    """Raise `ModelError` unless the vocoder `name`, which has `config`, matches the units of `model`."""
    metadata = model.training_metadata
    if not metadata.s2u_pairs:
        raise ModelError(
            t"{model.name} writes no units for a vocoder: drop {Setting('vocoder')}, "
            t"or train with {Setting('task', 's2u')}."
        )
    if (config.codebook, config.lang) != (metadata.codebook, metadata.s2u_target):
        raise ModelError(f"{name} learnt other units than {model.name}: train both on those of one codebook.")
