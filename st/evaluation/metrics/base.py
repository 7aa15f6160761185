"""The base classes of text metrics. A complete metric looks like this:

class ExactMatch(SentenceMetric):
    title = "Exact match, %"

    def score_sentence(self, hypothesis, references, source):
        return 100.0 if hypothesis in references else 0.0
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from st.evaluation.metrics.statistics import MetricStatistics
from st.evaluation.metrics.units import normalize_text


@dataclass(frozen=True)
class MetricContext:
    """The test set and the scoring settings, which are the same for every system."""

    reference_sets: Sequence[Sequence[str]]  # each has one reference for each sentence
    target_lang: str
    source_lang: str = "und"
    transcripts: Sequence[str] = ()  # the source text of each sentence; "" where it is unknown
    tokenizer: str | None = None  # sacreBLEU's, for BLEU
    plain: bool = False  # whether to ignore case and punctuation
    comet_model: str | None = None

    def preprocess_texts(self, texts: Sequence[str]) -> list[str]:
        """Return `texts`, without case and punctuation if `plain` is set."""
        return [normalize_text(text) if self.plain else text for text in texts]


@dataclass(frozen=True)
class Hypotheses:
    """The text of one run. An input is a sentence or a whole talk."""

    sentences: Sequence[str]  # one for each reference, resegmented if the inputs are talks
    input_texts: Sequence[str]  # one for each input, as the system wrote it
    input_sentence_indices: Sequence[Sequence[int]]  # the sentences that each input contains

    @classmethod
    def from_sentences(cls, sentences: Sequence[str]) -> Hypotheses:
        """Return the hypotheses of a run whose inputs are single `sentences`."""
        return cls(sentences, sentences, [[index] for index in range(len(sentences))])


class TextMetric(ABC):
    """A corpus-level metric of translated or transcribed text.

    It is constructed before any system runs, so `__init__` should raise `ConfigError` if it cannot score
    the test set in `context`.
    """

    title: ClassVar[str] = ""  # the column heading; the class name if empty
    higher_is_better: ClassVar[bool] = True
    decimal_places: ClassVar[int] = 2
    shows_margin: ClassVar[bool] = True  # whether tables add half of the confidence interval

    def __init__(self, context: MetricContext) -> None:
        self.context = context

    @abstractmethod
    def compute_statistics(self, hypotheses: Hypotheses) -> MetricStatistics:
        """Return the statistics of `hypotheses`, with one row for each sentence."""

    def compute_batch_statistics(self, batch: Sequence[Hypotheses]) -> list[MetricStatistics]:
        """Return the statistics of each run in `batch`. Override it if the runs can share work."""
        return [self.compute_statistics(hypotheses) for hypotheses in batch]


class SentenceMetric(TextMetric):
    """A metric that is the mean of per-sentence scores."""

    signature: ClassVar[str] = ""  # the settings and versions to print beside the tables

    @abstractmethod
    def score_sentence(self, hypothesis: str, references: Sequence[str], source: str) -> float:
        """Return the score of `hypothesis`, or NaN to exclude the sentence. `source` is "" if unknown."""

    def compute_statistics(self, hypotheses: Hypotheses) -> MetricStatistics:
        context = self.context
        sentences = context.preprocess_texts(hypotheses.sentences)
        references = zip(*map(context.preprocess_texts, context.reference_sets), strict=True)
        sources = context.preprocess_texts(context.transcripts) or [""] * len(sentences)
        scores = list(map(self.score_sentence, sentences, references, sources, strict=True))
        return MetricStatistics.from_scores(scores, self.signature)
