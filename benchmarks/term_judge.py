"""Judges where a glossary's terms are in a translation, from text alone.

The judge uses no attention and no model score. A lexicon from parallel text identifies the model's own
translation of a source phrase in the unconstrained output, and a word diff compares the constrained one.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise, product

import regex

WORD_PATTERN = regex.compile(r"\p{L}+|\p{N}+")
MIN_LETTERS = 4  # shorter words are mostly function words
MIN_DICE = 0.4
MIN_COOCCURRENCES = 3
STEM_LETTERS = 6  # words that share this prefix count as forms of one word

type Lexicon = Mapping[tuple[str, str], float]  # Dice coefficients of case-folded word pairs


@dataclass(frozen=True)
class KnownPhrase:
    """A source phrase, and the range of words that translates it in the unconstrained output."""

    source: str
    start: int
    end: int


@dataclass(frozen=True)
class Verdict:
    """Whether a term is in the output, and whether it is doubled or misplaced as `judge_terms` defines it."""

    appears: bool
    is_doubled: bool
    is_misplaced: bool


def split_folded_words(text: str) -> list[str]:
    return WORD_PATTERN.findall(text.casefold())


def build_lexicon(sources: Sequence[str], references: Sequence[str]) -> Lexicon:
    """Return the pairs of words that mostly occur together in a sentence and its reference."""
    bags = [[set(split_folded_words(line)) for line in lines] for lines in (sources, references)]
    source_counts, target_counts = (Counter(word for bag in side for word in bag) for side in bags)
    pair_counts = Counter(pair for bag_pair in zip(*bags, strict=True) for pair in product(*bag_pair))
    return {
        (source, target): dice
        for (source, target), count in pair_counts.items()
        if count >= MIN_COOCCURRENCES
        and (dice := 2 * count / (source_counts[source] + target_counts[target])) >= MIN_DICE
    }


def find_known_phrases(source: str, unconstrained: str, lexicon: Lexicon) -> list[KnownPhrase]:
    """Return the words of `source`, and pairs of adjacent words, whose translation `lexicon` identifies."""
    matches, targets = list(WORD_PATTERN.finditer(source)), split_folded_words(unconstrained)
    words = [match[0].casefold() for match in matches]
    scores = {
        (i, j): 1.0 if word == target else lexicon.get((word, target), 0)
        for (i, word), (j, target) in product(enumerate(words), enumerate(targets))
    }
    links = {}
    for (i, j), score in scores.items():
        if score and min(len(words[i]), len(targets[j])) >= MIN_LETTERS and words[i].isalpha():
            competing_scores = (other for (a, b), other in scores.items() if (a == i) != (b == j))
            if score > max(competing_scores, default=0) and _count_forms(words[i], words) == 1:
                links[i] = j
    phrases = [KnownPhrase(matches[i][0], j, j + 1) for i, j in links.items()]
    for first, second in pairwise(links):
        text = source[matches[first].start() : matches[second].end()]
        start, last = sorted((links[first], links[second]))
        between = targets[start + 1 : last]
        is_adjacent = text.split() == [matches[first][0], matches[second][0]]
        if is_adjacent and len(between) <= 2 and all(len(word) < MIN_LETTERS for word in between):
            phrases.append(KnownPhrase(text, start, last + 1))
    return phrases


def judge_terms(unconstrained: str, output: str, terms: Mapping[KnownPhrase, str]) -> list[Verdict]:
    """Return a verdict for each of `terms`, which map a known phrase to its glossary translation.

    A term is doubled if `output` has more forms of one of its words, or of the model's own words for it,
    than exact replacement gives. It is misplaced if a word that both outputs share is between it and the
    position of the model's own words.
    """
    expected, words = _replace_phrases(unconstrained, terms), split_folded_words(output)
    collapsed = _collapse_terms(words, terms)
    markers = {phrase: [f"<{phrase.source}>"] for phrase in terms}
    marked = _splice_words(split_folded_words(unconstrained), markers)
    remainder, output_remainder = (
        [word for word in sequence if word[0] != "<"] for sequence in (marked, collapsed)
    )
    blocks = SequenceMatcher(None, remainder, output_remainder, autojunk=False).get_matching_blocks()
    shared = [(block.a + offset, block.b + offset) for block in blocks for offset in range(block.size)]
    verdicts = []
    for phrase, term in terms.items():
        (marker,) = markers[phrase]
        own_words = split_folded_words(unconstrained)[phrase.start : phrase.end]
        is_doubled = any(
            _count_forms(word, words) > _count_forms(word, expected)
            for word in (*own_words, *split_folded_words(term))
            if len(word) >= MIN_LETTERS
        )
        if marker not in collapsed:
            verdicts.append(Verdict(appears=False, is_doubled=False, is_misplaced=False))
            continue
        before, output_before = (
            sum(word[0] != "<" for word in sequence[: sequence.index(marker)])
            for sequence in (marked, collapsed)
        )
        is_misplaced = any((i < before) != (j < output_before) for i, j in shared)
        verdicts.append(Verdict(True, is_doubled, is_misplaced))
    return verdicts


def remove_terms(unconstrained: str, output: str, terms: Mapping[KnownPhrase, str]) -> tuple[str, str]:
    """Return `unconstrained` without the model's own words for `terms`, and `output` without `terms`."""
    remainder = _splice_words(split_folded_words(unconstrained), dict.fromkeys(terms, ()))
    output_remainder = [word for word in _collapse_terms(split_folded_words(output), terms) if word[0] != "<"]
    return " ".join(remainder), " ".join(output_remainder)


def _count_forms(word: str, words: Sequence[str]) -> int:
    return sum(other[:STEM_LETTERS] == word[:STEM_LETTERS] for other in words)


def _replace_phrases(unconstrained: str, terms: Mapping[KnownPhrase, str]) -> list[str]:
    replacements = {phrase: split_folded_words(term) for phrase, term in terms.items()}
    return _splice_words(split_folded_words(unconstrained), replacements)


def _splice_words(words: list[str], replacements: Mapping[KnownPhrase, Sequence[str]]) -> list[str]:
    for phrase in sorted(replacements, key=lambda phrase: -phrase.start):
        words = [*words[: phrase.start], *replacements[phrase], *words[phrase.end :]]
    return words


def _collapse_terms(words: Sequence[str], terms: Mapping[KnownPhrase, str]) -> list[str]:
    """Replace the first occurrence of each term, which may have an ending, with its phrase's marker."""
    text = " ".join(words)
    for phrase, term in terms.items():
        pattern = rf"(?<!\S){' '.join(split_folded_words(term))}\p{{L}}{{0,2}}(?!\S)"
        text = regex.sub(pattern, f"<{phrase.source}>".replace(" ", "\0"), text, count=1)
    return [word.replace("\0", " ") for word in text.split()]
