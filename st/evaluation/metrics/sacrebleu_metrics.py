"""BLEU, chrF and TER, computed by sacreBLEU."""

from abc import abstractmethod
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from sacrebleu import BLEU, CHRF, TER
from sacrebleu.metrics.base import Metric

from st.errors import ConfigError, Setting
from st.evaluation.metrics.base import Hypotheses, MetricContext, TextMetric
from st.evaluation.metrics.edit_rate import Token, count_edits
from st.evaluation.metrics.statistics import MetricStatistics
from st.evaluation.metrics.units import is_unspaced
from st.utils.extras import format_install_command

_TOKENIZERS = {"zh": "zh", "yue": "zh", "ja": "ja-mecab", "ko": "ko-mecab"}
_TER_BEAM_WIDTH = 25


class _SacreBleuMetric(TextMetric):
    """Adapts a sacreBLEU metric, which tokenizes the references once for all runs."""

    def __init__(self, context: MetricContext) -> None:
        super().__init__(context)
        self._scorer = self._create_scorer(list(map(self._preprocess_texts, context.reference_sets)))

    def compute_statistics(self, hypotheses: Hypotheses) -> MetricStatistics:
        # sacreBLEU's own significance tests use these two private methods too.
        rows = self._scorer._extract_corpus_statistics(self._preprocess_texts(hypotheses.sentences), None)
        return MetricStatistics(
            np.array(rows, float),
            lambda sums: self._scorer._compute_score_from_stats(list(sums)).score,
            f"{self._scorer.get_signature()}{self._get_signature_suffix()}{'|plain' * self.context.plain}",
        )

    @abstractmethod
    def _create_scorer(self, reference_sets: list[list[str]]) -> Metric: ...

    def _preprocess_texts(self, texts: Sequence[str]) -> list[str]:
        return self.context.preprocess_texts(texts)

    def _get_signature_suffix(self) -> str:
        return ""


class Bleu(_SacreBleuMetric):
    """BLEU, with the requested tokenizer or else the usual one for the target language."""

    title = "BLEU"

    def _create_scorer(self, reference_sets: list[list[str]]) -> Metric:
        lang = self.context.target_lang
        tokenizer = self.context.tokenizer or _TOKENIZERS.get(lang, "char" if is_unspaced(lang) else "13a")
        if tokenizer not in BLEU.TOKENIZERS:
            raise ConfigError(f"There is no tokenizer {tokenizer!r}: use {', '.join(BLEU.TOKENIZERS)}.")
        try:
            return BLEU(tokenize=tokenizer, references=reference_sets, force=True)
        except RuntimeError, OSError:
            raise ConfigError(
                t"BLEU's {tokenizer} tokenizer is not installed: run `{format_install_command('mecab')}` "
                t"for Japanese and Korean, or give {Setting('tokenizer', 'char')}."
            ) from None


class Chrf(_SacreBleuMetric):
    """The character n-gram F-score."""

    title = "chrF"

    def _create_scorer(self, reference_sets: list[list[str]]) -> Metric:
        return CHRF(references=reference_sets)


class Ter(_SacreBleuMetric):
    """The translation edit rate. Scripts without spaces count characters as words."""

    title = "TER"
    higher_is_better = False
    shows_margin = False

    def _create_scorer(self, reference_sets: list[list[str]]) -> Metric:
        return _CompiledTer(references=reference_sets)

    def _preprocess_texts(self, texts: Sequence[str]) -> list[str]:
        lines = super()._preprocess_texts(texts)
        if is_unspaced(self.context.target_lang):
            return [" ".join("".join(line.split())) for line in lines]
        return lines

    def _get_signature_suffix(self) -> str:
        return "|char" if is_unspaced(self.context.target_lang) else ""


class _CompiledTer(TER):
    """sacreBLEU's TER, with a search whose time is linear in the segment length."""

    def _compute_segment_statistics(self, hypothesis: str, ref_kwargs: dict[str, Any]) -> list[float]:
        tokens = list(map(Token, hypothesis.split()))
        references = [list(map(Token, words)) for words in ref_kwargs["ref_words"]]
        edit_count = min(count_edits(tokens, reference, _TER_BEAM_WIDTH) for reference in references)
        return [edit_count, fmean(map(len, references))]
