"""Conditions a decoder on preceding text, if its model has a token for that, as Whisper has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from st.asr.prompt_check import PromptCheck
from st.decoding.constraints.base import DecodingConstraint
from st.decoding.hypothesis import SearchContext
from st.models.family import SpeechModel

# Together these leave half of Whisper's 448 decoder positions for the output.
MAX_PROMPT_TOKENS, _MAX_NAME_TOKENS = 150, 64
_MAX_PROMPT_CHARACTERS = 1000  # bounds the time to tokenize a long prompt


@dataclass(frozen=True)
class Prompt:
    """The caller's prompt for `model`, of which the last `MAX_PROMPT_TOKENS` tokens are used."""

    model: SpeechModel
    text: str

    @classmethod
    def create(cls, model: SpeechModel, text: str) -> Prompt | None:
        """Return None if `text` is empty or `model` cannot be prompted."""
        is_usable = text and model.previous_text_token is not None
        return cls(model, text[-_MAX_PROMPT_CHARACTERS:]) if is_usable else None

    def prepend_to(self, context: SearchContext) -> SearchContext:
        """Return `context` with the prompt at the start of the decoder input."""
        return _prepend_tokens(
            self.model, context, self.model.tokenize_target(self.text)[-MAX_PROMPT_TOKENS:]
        )

    def create_check(
        self, source_lang: str, output_lang: str, next_constraint: DecodingConstraint | None
    ) -> DecodingConstraint:
        """Return a constraint that discards output that the prompt distorted, then runs `next_constraint`."""
        return PromptCheck(self.model, self.text, source_lang, output_lang, next_constraint)


def prompt_with_names(model: SpeechModel, context: SearchContext, names: Sequence[str]) -> SearchContext:
    """Return `context` with `names` as preceding text, which biases the decoder towards their spelling."""
    return _prepend_tokens(model, context, model.tokenize_target(", ".join(names) + ".")[:_MAX_NAME_TOKENS])


def _prepend_tokens(model: SpeechModel, context: SearchContext, tokens: Sequence[int]) -> SearchContext:
    """Insert `tokens` before any preceding text that the prompt of `context` already has."""
    assert model.previous_text_token is not None
    remainder = [token for token in context.prompt if token != model.previous_text_token]
    prompt = [model.previous_text_token, *tokens, *remainder]
    free_positions = model.architecture.decoder.max_positions - len(prompt)
    return replace(context, prompt=prompt, max_tokens=min(free_positions, context.max_tokens))
