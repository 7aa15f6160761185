"""Scores a break between two words, for subtitle lines, synthesized phrases and split translations."""

import regex

from st.events import Word
from st.text.sentences import is_sentence_end

_CLAUSE_END = regex.compile(r"[,;:،؛、，；：–—][\p{Pe}\p{Pf}\"]*$")
_MIN_PAUSE_S = 0.25

# Words that open a phrase, so that a break belongs before them: conjunctions and prepositions.
_PHRASE_INITIAL_WORDS = {
    "en": "and or but because that which who when while where if as than although to of in on at for with "
    "from by about into after before between through without",
    "de": "und oder aber weil dass wenn als ob wie denn zu von in im an am auf für mit aus bei nach über "
    "um zum zur vom",
    "fr": "et ou mais car que qui quand si comme dont où à de du des en dans sur pour avec par sans au aux",
    "es": "y o pero porque que cuando si como donde a de del al en con por para sin sobre",
    "it": "e o ma perché che quando se come dove a di da in con su per del della nel nella al alla",
    "pt": "e ou mas porque que quando se como onde de do da em no na com por para sem",
    "nl": "en of maar omdat dat als wanneer te van in op aan voor met uit bij naar over",
}
# Words that attach to the next word: articles, possessives and subject pronouns.
_PROCLITIC_WORDS = {
    "en": "a an the my your his its our their i he she we they very no",
    "de": "der die das den dem des ein eine einen einem einer eines mein meine sein seine ihre unsere",
    "fr": "le la les un une mon ma mes son sa ses notre votre leur ce cet cette ces je il ils ne",
    "es": "el la los las un una mi mis su sus tu se no",
    "it": "il lo la i gli le un uno una non",
    "pt": "o a os as um uma meu minha seu sua não",
    "nl": "de het een mijn onze hun",
}
_PHRASE_INITIAL_SETS = {lang: set(words.split()) for lang, words in _PHRASE_INITIAL_WORDS.items()}
_FUNCTION_WORD_SETS = {
    lang: set(words.split()) | _PHRASE_INITIAL_SETS[lang] for lang, words in _PROCLITIC_WORDS.items()
}


def is_function_word(word: str, lang: str) -> bool:
    """Return whether `word` is an article, pronoun, conjunction or preposition in `lang`."""
    return word.strip().lower() in _FUNCTION_WORD_SETS.get(lang, ())


def compute_break_cost(before: Word, after: Word, lang: str) -> float:
    """Return the cost of a break between `before` and `after`: from 0 between sentences to 12 in a phrase.

    For a `lang` without word lists, only punctuation, capitalization, digits and pauses count.
    """
    if is_sentence_end(before.text, after.text, lang):
        return 0
    if _CLAUSE_END.search(before.text):
        return 1
    first, second = before.text.strip(), after.text.strip()
    is_name = first.istitle() and second.istitle()
    is_punctuation = not any(map(str.isalnum, second))
    if is_function_word(first, lang) or first.isdigit() or is_name or is_punctuation:
        return 12
    if second.lower() in _PHRASE_INITIAL_SETS.get(lang, ()) or after.start_s - before.end_s >= _MIN_PAUSE_S:
        return 3
    return 6
