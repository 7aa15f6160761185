"""Hybrid systems that need no training: they translate a closed segment in several ways, and select one."""

from collections.abc import Callable, Sequence
from statistics import fmean, median_low
from typing import NamedTuple

from st.asr.base import Candidate
from st.engine.requests import Job
from st.mt.base import PairTranslator
from st.text.caption import Caption
from st.text.glossary.entries import Glossary

MIN_NBEST_SIZE = 4
_MAX_LENGTH_RATIO = 1.3  # between a candidate and the median, in either direction

type Selector = Callable[[Sequence[Sequence[Candidate]]], Candidate]  # takes the candidates of each branch


class Branch(NamedTuple):
    """The recognizer's n-best texts in one language, and their translator unless they are in the target."""

    candidates: Sequence[Candidate]
    translator: PairTranslator | None


def select_translation(
    selector: Selector, branches: Sequence[Branch], glossary: Glossary
) -> Job[Caption | None]:
    """Translate the candidates of `branches`. Return the choice of `selector`, or None if all are empty."""
    groups = []
    for candidates, translator in branches:
        translations = yield [
            translate_candidate(candidate, translator, glossary) for candidate in candidates
        ]
        if group := [translation for translation in translations if translation.caption.words]:
            groups.append(group)
    return selector(groups).caption if groups else None


def translate_candidate(
    candidate: Candidate, translator: PairTranslator | None, glossary: Glossary
) -> Job[Candidate]:
    """Return the translation of `candidate`, with its mean log-probability added to the score."""
    if translator is None:
        return candidate
    stream = translator.open_stream(glossary)
    caption = yield from stream.finish(candidate.caption.words)
    return Candidate(caption, candidate.score + fmean(stream.log_probs or [0]))


def rescore_nbest(groups: Sequence[Sequence[Candidate]]) -> Candidate:
    """Select by total score: a transcript that is hard to translate was probably misrecognized."""
    candidates = [candidate for group in groups for candidate in group]
    median_length = median_low(len(candidate.caption.committed) for candidate in candidates)
    # Each token of a loop is probable, so candidates of unusual length are excluded.
    min_length, max_length = median_length / _MAX_LENGTH_RATIO, median_length * _MAX_LENGTH_RATIO
    plausible = (each for each in candidates if min_length <= len(each.caption.committed) <= max_length)
    return max(plausible, key=lambda candidate: candidate.score)


def select_mbr(groups: Sequence[Sequence[Candidate]]) -> Candidate:
    """Select by minimum Bayes risk: the best expected chrF against all candidates. Groups weigh the same."""
    from sacrebleu import CHRF

    chrf = CHRF()

    def compute_expected_chrf(candidate: Candidate) -> float:
        text = candidate.caption.committed
        return sum(
            fmean(chrf.sentence_score(text, [other.caption.committed]).score for other in group)
            for group in groups
        )

    return max((candidate for group in groups for candidate in group), key=compute_expected_chrf)


SELECTORS: dict[str, Selector] = {"rescoring": rescore_nbest, "mbr": select_mbr}
