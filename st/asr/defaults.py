"""The models that are used if the `model` setting is not given, or names one that cannot detect languages.

docs/performance.md has the measurements behind these choices.
"""

from st.languages import WHISPER_LANGUAGES
from st.models.fastconformer import EUROPEAN_LANGUAGES

DEFAULT_WHISPERS = {"cpu": "small", "cuda": "large-v3"}  # by device
DEFAULT_TRANSCRIBERS = {"cpu": "parakeet"}  # for `EUROPEAN_LANGUAGES`, on each device where it beats Whisper
LANGUAGE_DETECTOR = "base"
DIRECT_FROM_ENGLISH = "canary"

EUROPEAN_TRANSCRIPT_PAIRS = frozenset((lang, lang) for lang in EUROPEAN_LANGUAGES)
FROM_ENGLISH_PAIRS = frozenset(("en", lang) for lang in EUROPEAN_LANGUAGES)


def get_whisper_languages(device: str) -> set[str]:
    """Return the languages of the default Whisper on `device`, without reading its files."""
    return WHISPER_LANGUAGES - ({"yue"} if DEFAULT_WHISPERS[device] == "small" else set())
