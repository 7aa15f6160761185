"""Keeps a multilingual transducer, which cannot be told the language, to the one that is spoken.

Tokens in another script are suppressed in the search. Words in another language are detected after it.
"""

from collections.abc import Collection, Sequence

import regex

from st.text.tokenizers.vocabulary import Vocabulary

# Text in these scripts also has Latin names, so Latin tokens are never suppressed.
_SCRIPT_LANGUAGES = {r"\p{Cyrillic}": ("bg", "ru", "uk"), r"\p{Greek}": ("el",)}
_MIN_WORDS, _WINDOW_WORDS = 4, 7
_MIN_OTHER_PROBABILITY, _MAX_OWN_PROBABILITY = 0.8, 0.02


def find_foreign_script_tokens(vocabulary: Vocabulary, vocab_size: int, lang: str) -> list[int]:
    """Return the tokens with letters of a script in which `lang` is not written."""
    pattern = regex.compile(
        "|".join(script for script, langs in _SCRIPT_LANGUAGES.items() if lang not in langs)
    )
    return [token for token in range(vocab_size) if pattern.search(vocabulary.decode([token]))]


class DriftDetector:
    """Identifies the language of a few words at a time, among `languages`."""

    def __init__(self, languages: Collection[str]) -> None:
        from py3langid.langid import MODEL_FILE, LanguageIdentifier  # slow to import

        self._identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
        self._identifier.set_languages(list(languages))

    def has_drifted(self, words: Sequence[str], checked_count: int, lang: str) -> bool:
        """Return whether a window of `words` that ends after `checked_count` is clearly not in `lang`."""
        first_end = max(checked_count + 1, min(len(words), _WINDOW_WORDS), _MIN_WORDS)
        windows = (words[max(0, end - _WINDOW_WORDS) : end] for end in range(first_end, len(words) + 1))
        return any(self._is_foreign(window, lang) for window in windows)

    def resembles_english(self, words: Sequence[str], lang: str) -> bool:
        """Return whether `words` are more likely English than in `lang`, as "Yeah" in place of "Ja" is."""
        probabilities = dict(self._identifier.rank("".join(words)))
        return probabilities["en"] > probabilities[lang]

    def _is_foreign(self, words: Sequence[str], lang: str) -> bool:
        ranking = self._identifier.rank("".join(words))
        return ranking[0][1] >= _MIN_OTHER_PROBABILITY and dict(ranking)[lang] <= _MAX_OWN_PROBABILITY
