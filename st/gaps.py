"""Time ranges of a recording that have no text, and the errors that report them."""

from collections.abc import Sequence
from dataclasses import dataclass
from string.templatelib import Template

from st.errors import AudioError, StError


@dataclass(frozen=True)
class Gap:
    """A time range without text, with the `code` and `message` of the error that caused it."""

    start_s: float
    end_s: float | None  # None if the rest of the recording is missing
    code: str
    message: str


class IncompleteError(StError):
    """Raised after all output for the rest of the recording has been yielded."""

    def __init__(self, message: str | Template, code: str | None = None, gaps: Sequence[Gap] = ()) -> None:
        super().__init__(message, code)
        self.gaps = tuple(gaps)


class DamagedAudioError(IncompleteError, AudioError):
    """The file is truncated, or part of it cannot be decoded."""
