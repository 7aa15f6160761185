"""The filters that decide from a row and the rows before it. The `overlap` filter is in splitting.py."""

from collections.abc import Callable
from functools import cache
from typing import Any

from data_prep.pipeline.config import PreparationConfig
from data_prep.pipeline.row_metrics import get_duration_s, get_primary_text, measure_text_length
from st.languages import COMMON_LANGUAGES
from st.manifest import Row

_MIN_RATIO_LENGTH = 16  # a shorter text counts as this long, because one word may translate into a phrase
_MIN_LANGUAGE_CONFIDENCE = 0.9
_CONFUSABLE_LANGUAGES = (
    {"bs", "hr", "sr"},
    {"id", "ms"},
    {"no", "nn", "da"},
    {"zh", "yue"},
    {"cs", "sk"},
    {"xh", "zu"},
)


class RowFilter:
    """Applies the filters that `config` enables. Each `_check_*` method returns why a row fails, or None."""

    def __init__(self, config: PreparationConfig) -> None:
        self._config = config
        self._seen_row_hashes: set[int] = set()
        checks: dict[str, Callable[[Row, int], str | None]] = {
            "empty": self._check_empty,
            "duration": self._check_duration,
            "length-ratio": self._check_length_ratio,
            "speech-rate": self._check_speech_rate,
            "language": self._check_language,
            "silence": self._check_silence,
            "duplicate": self._check_duplicate,  # last, so that only kept rows count as originals
        }
        self._checks = [(name, check) for name, check in checks.items() if config.is_filter_enabled(name)]

    def find_drop_reason(self, row: Row, fingerprint: int) -> tuple[str, str] | None:
        """Return the name and the message of the first filter that rejects `row`, or None.

        `fingerprint` identifies the row's audio, and is 0 for silence or no audio.
        """
        for name, check in self._checks:
            if detail := check(row, fingerprint):
                return name, detail
        return None

    def _check_empty(self, row: Row, _: int) -> str | None:
        if row.translations and not (any(row.translations.values()) or row.target_speech or row.units):
            return "The translation is empty."
        has_speech = row.audio or row.features
        if not (row.transcript or (has_speech and (row.targets or row.units))):
            return "The source text is empty."
        return None

    def _check_duration(self, row: Row, _: int) -> str | None:
        duration_s, min_s, max_s = get_duration_s(row), self._config.min_duration, self._config.max_duration
        if duration_s is not None and not min_s <= duration_s <= max_s:
            return f"It lasts {duration_s:.2f} s, not {min_s:g} to {max_s:g} s."
        return None

    def _check_length_ratio(self, row: Row, _: int) -> str | None:
        transcript_length = measure_text_length(row.transcript)
        for lang, text in row.translations.items():
            shorter, longer = sorted((transcript_length, measure_text_length(text)))
            if shorter and longer > self._config.max_length_ratio * max(shorter, _MIN_RATIO_LENGTH):
                return f"The {row.source} and {lang} texts differ {longer / shorter:.1f} times in length."
        return None

    def _check_speech_rate(self, row: Row, _: int) -> str | None:
        min_rate, max_rate = self._config.min_speech_rate, self._config.max_speech_rate
        if (duration_s := get_duration_s(row)) and (text := get_primary_text(row)):
            rate = measure_text_length(text) / duration_s
            if not min_rate <= rate <= max_rate:
                return f"It has {rate:.1f} characters a second, not {min_rate:g} to {max_rate:g}."
        return None

    def _check_language(self, row: Row, _: int) -> str | None:
        """Reject `row` if one of its texts is confidently identified as an unrelated language."""
        identifier, reliable_languages = _load_language_identifier()
        for lang, text in ((row.source, row.transcript), *row.translations.items()):
            if lang in reliable_languages:
                detected, confidence = identifier.classify(text)
                is_match = detected == lang or any(
                    {detected, lang} <= group for group in _CONFUSABLE_LANGUAGES
                )
                if not is_match and detected in reliable_languages and confidence >= _MIN_LANGUAGE_CONFIDENCE:
                    return f"The {lang} text seems to be in {detected}."
        return None

    def _check_silence(self, row: Row, fingerprint: int) -> str | None:
        return "The audio is silent." if row.audio and not fingerprint else None

    def _check_duplicate(self, row: Row, fingerprint: int) -> str | None:
        """Reject `row` if it repeats an earlier row. The same sentence in another recording is kept."""
        row_hash = hash((row.split, row.speaker, fingerprint, row.transcript, *row.translations.items()))
        if row_hash in self._seen_row_hashes:
            return f"An earlier row has the same {'audio and text' if fingerprint else 'text'}."
        self._seen_row_hashes.add(row_hash)
        return None


@cache
def _load_language_identifier() -> tuple[Any, set[str]]:
    """Return py3langid's model and the languages on which it is reliable.

    Its dialect and creole classes are excluded, because it assigns them to ordinary text.
    """
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # slow to import

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    return identifier, COMMON_LANGUAGES & {*identifier.labels}
