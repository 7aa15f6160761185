"""Splits the output for a whole talk into its reference sentences, as OmniSTEval's SoftSegmenter does.

The alignment is the same, but NumPy computes it a row at a time, because a one-hour talk has 10⁸ cells.
"""

import shutil
from collections.abc import Sequence

import numpy as np
from omnisteval.alignment import ALL_PUNCT, Word, process_alignment
from omnisteval.tokenization import tokenize_words

from st.errors import DataError, StError
from st.evaluation.metrics.units import is_unspaced, split_units

MAX_UNITS = 60_000  # about six hours of speech; the alignment needs one byte for each pair of units
_MATCH, _SKIP_REFERENCE, _SKIP_HYPOTHESIS = 0, 1, 2

type AlignedTokens = list[Word | None]  # None is a gap


def check_alignable(unit_count: int, lang: str) -> None:
    """Raise `StError` if a talk of `unit_count` units is too long, or the tokenizer for `lang` cannot run."""
    if unit_count > MAX_UNITS:
        raise DataError(
            f"A talk of {unit_count} words is too long to align: cut it into parts of {MAX_UNITS}."
        )
    if not (is_unspaced(lang) or shutil.which("perl")):
        raise StError("Scoring whole talks needs the Moses tokenizer, a Perl program: install perl.")


def assign_units_to_sentences(text: str, references: Sequence[str], lang: str) -> list[int]:
    """Return, for each unit of `text`, the index of the sentence in `references` that it aligns with."""
    units = [unit.strip() for unit in split_units(text, lang)]
    reference_units = [
        (unit.strip(), index) for index, line in enumerate(references) for unit in split_units(line, lang)
    ]
    check_alignable(max(len(units), len(reference_units)), lang)
    tokens = _tokenize_units({*units, *(unit for unit, _ in reference_units)}, lang)
    reference = [Word(token, seq_id=index) for unit, index in reference_units for token in tokens[unit]]
    tokenized_units = [[Word(token) for token in tokens[unit]] for unit in units]
    if reference and (hypothesis := [token for unit in tokenized_units for token in unit]):
        process_alignment(*align_tokens(reference, hypothesis, is_unspaced(lang)), is_unspaced(lang))
    indices = [0]
    for unit in tokenized_units:  # an unaligned unit joins the sentence of the previous unit
        indices.append(indices[-1] if not unit or unit[0].seq_id is None else unit[0].seq_id)
    return indices[1:]


def align_tokens(
    reference: Sequence[Word], hypothesis: Sequence[Word], exact_match: bool
) -> tuple[AlignedTokens, AlignedTokens]:
    """Return both sides of the monotonic alignment with the highest total similarity. Gaps cost nothing."""
    similarity = _TokenSimilarity([word.text for word in hypothesis], exact_match)
    moves = np.empty((len(reference), len(hypothesis)), np.int8)
    scores = np.zeros(len(hypothesis) + 1)
    for row_moves, word in zip(moves, reference, strict=True):
        diagonal, above = scores[:-1] + similarity.compare_token(word.text), scores[1:]
        scores = np.concatenate([[0], np.maximum.accumulate(np.maximum(diagonal, above))])
        row_moves[:] = np.where(
            diagonal == scores[1:], _MATCH, np.where(above == scores[1:], _SKIP_REFERENCE, _SKIP_HYPOTHESIS)
        )

    aligned_reference: AlignedTokens = []
    aligned_hypothesis: AlignedTokens = []
    row, column = len(reference), len(hypothesis)
    while row or column:
        move = moves[row - 1, column - 1] if row and column else _SKIP_REFERENCE if row else _SKIP_HYPOTHESIS
        row, column = row - int(move != _SKIP_HYPOTHESIS), column - int(move != _SKIP_REFERENCE)
        aligned_reference.append(None if move == _SKIP_HYPOTHESIS else reference[row])
        aligned_hypothesis.append(None if move == _SKIP_REFERENCE else hypothesis[column])
    return aligned_reference[::-1], aligned_hypothesis[::-1]


class _TokenSimilarity:
    """The Jaccard index of two tokens' characters, or their equality if `exact_match` is set."""

    def __init__(self, tokens: Sequence[str], exact_match: bool) -> None:
        self._get_features = (lambda token: {token}) if exact_match else set
        vocabulary = {token: token_id for token_id, token in enumerate(dict.fromkeys(tokens))}
        self._token_ids = np.array([vocabulary[token] for token in tokens])
        self._is_punctuation = np.array([token in ALL_PUNCT for token in vocabulary])
        self._feature_counts = np.array([len(self._get_features(token)) for token in vocabulary])
        ids_by_feature: dict[str, list[int]] = {}
        for token, token_id in vocabulary.items():
            for feature in self._get_features(token):
                ids_by_feature.setdefault(feature, []).append(token_id)
        self._ids_by_feature = {feature: np.array(ids) for feature, ids in ids_by_feature.items()}

    def compare_token(self, token: str) -> np.ndarray:
        """Return the similarity of `token` to each of `tokens`: -inf between punctuation and a word."""
        features, shared_counts = self._get_features(token), np.zeros(len(self._feature_counts))
        for feature in features & self._ids_by_feature.keys():
            shared_counts[self._ids_by_feature[feature]] += 1
        jaccard = shared_counts / (self._feature_counts + len(features) - shared_counts)
        return np.where(self._is_punctuation == (token in ALL_PUNCT), jaccard, -np.inf)[self._token_ids]


def _tokenize_units(units: set[str], lang: str) -> dict[str, list[str]]:
    """Map each of `units` to its lowercase Moses tokens."""
    tokenized = tokenize_words([[Word(unit)] for unit in units], None if is_unspaced(lang) else lang)
    return {unit: [token.text for token in tokens] for unit, tokens in zip(units, tokenized, strict=True)}
