"""Makes the words beside a replaced term agree with it in gender, number and elision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import regex

from st.decoding.greedy import greedy_search
from st.decoding.hypothesis import Hypothesis, SearchContext
from st.engine.requests import Branch, DecodeRequest, Job
from st.text.glossary.inflection import are_article_forms, find_article, has_same_stem
from st.text.glossary.replacements import Edit, apply_edits
from st.text.output_units import DecodedOutput
from st.text.tokenizers.vocabulary import Vocabulary
from st.text.words import decode_text

_WORD = regex.compile(r"\w+['’]?|[^\w\s]")
_MAX_NEIGHBORS = 4  # words on each side of a term
_ORIGINAL_FORM_BONUS = 1.5  # nats; a model is unsure of the gender of a term that it rarely writes
_LOOKAHEAD_TOKENS = 12  # decoded after the last term, to find the words that agree with it

type WordMatches = Sequence[regex.Match[str]]


@dataclass(frozen=True)
class AgreementEditor:
    """Extends the edits that put terms into `output`, a text in `lang`, over the words that must agree.

    If the source is a text, `context` encodes it with the terms already substituted.
    """

    context: SearchContext
    output: DecodedOutput
    committed_text: str  # as it was shown, with its own terms
    lang: str
    vocabulary: Vocabulary
    tokenize: Callable[[str], list[int]]

    def copy_inflections(self, edits: Sequence[Edit]) -> Job[list[Edit]]:
        """Extend `edits` over the words that the model inflects differently when it reads the terms."""
        committed = tuple(self.tokenize(self.committed_text.strip())) if self.committed_text else ()
        draft = self._tokenize_until(edits, len(self.output.text))
        max_count = len(self._tokenize_until(edits, edits[-1].end)) + _LOOKAHEAD_TOKENS
        if len(committed) >= self.context.max_tokens:
            return list(edits)
        substituted_output = yield from greedy_search(
            self.context,
            Hypothesis(committed, (0.0,) * len(committed)),
            draft[len(committed) : max_count],
            lambda hypothesis: len(hypothesis.tokens) >= max_count,
        )
        variant, extended = decode_text(self.vocabulary, substituted_output.tokens), list(edits)
        for index, edit in enumerate(edits):
            start = extended[index - 1].end if index else self.output.committed_end
            end = edits[index + 1].start if index + 1 < len(edits) else len(self.output.text)
            expected_start = len(self._get_text_until(edits[:index], edit.start))
            matches = regex.finditer(rf"(?i)(?<!\w){regex.escape(edit.text)}(?![\w-])", variant)
            if match := min(matches, key=lambda match: abs(match.start() - expected_start), default=None):
                extended[index] = self._extend_edit(edit, range(start, end), match)
        return extended

    def adapt_articles(self, edits: Sequence[Edit], fixed_flags: Sequence[bool]) -> Job[list[Edit]]:
        """Extend each of `edits` over the article before it, in the form that the model finds most likely.

        An edit whose entry in `fixed_flags` is true is left unchanged.
        """
        adapted: list[Edit] = []
        for edit, is_fixed in zip(edits, fixed_flags, strict=True):
            start, forms = find_article(self.output.text[: edit.start], edit.text, self.lang)
            if is_fixed or start < (adapted[-1].end if adapted else self.output.committed_end):
                start, forms = edit.start, [""]
            candidates = [Edit(start, edit.end, form + edit.text) for form in forms]
            index = 0
            if len(candidates) > 1:
                sequences = [
                    self._tokenize_until([*adapted, candidate], edit.end) for candidate in candidates
                ]
                original_form = self.output.text[start : edit.start]
                scores = yield from _score_sequences(self.context, sequences)
                index = int(np.argmax(scores + _ORIGINAL_FORM_BONUS * np.equal(forms, original_form)))
            adapted.append(candidates[index])
        return adapted

    def _extend_edit(self, edit: Edit, limits: range, match: regex.Match[str]) -> Edit:
        """Extend `edit` over the adjacent words that have another inflection around `match`.

        `match` is the term in the translation of the substituted source. `limits` holds the indices of the
        characters that may change.
        """
        text, variant = self.output.text, match.string
        start, end, before, after = edit.start, edit.end, "", ""

        def are_variants(first: str, second: str) -> bool:
            return has_same_stem(first, second) or are_article_forms(first, second, self.lang)

        original_words = [word for word in _WORD.finditer(text, 0, edit.start) if word.start() in limits]
        variant_words = list(_WORD.finditer(variant, 0, match.start()))
        if pair := _find_last_variant(original_words[::-1], variant_words[::-1], are_variants):
            start, before = pair[0].start(), variant[pair[1].start() : match.start()]
        original_words = [word for word in _WORD.finditer(text, edit.end) if word.end() - 1 in limits]
        if pair := _find_last_variant(
            original_words, list(_WORD.finditer(variant, match.end())), has_same_stem
        ):
            end, after = pair[0].end(), variant[match.end() : pair[1].end()]
        return Edit(start, end, before + edit.text + after)

    def _get_text_until(self, edits: Sequence[Edit], end: int) -> str:
        """Return the output up to the character `end` as it would be shown, with `edits` applied."""
        committed = Edit(0, self.output.committed_end, self.committed_text)
        return apply_edits(self.output.text[:end], [committed, *edits])

    def _tokenize_until(self, edits: Sequence[Edit], end: int) -> list[int]:
        return self.tokenize(self._get_text_until(edits, end).strip())


def _find_last_variant(
    original_words: WordMatches, variant_words: WordMatches, are_variants: Callable[[str, str], bool]
) -> WordMatches | None:
    """Return the last pair of words that differ only in inflection, before any that differ otherwise."""
    last = None
    for original, other in zip(original_words[:_MAX_NEIGHBORS], variant_words, strict=False):
        if not original[0][0].isalnum():  # agreement ends at punctuation
            break
        if original[0].lower() != other[0].lower():
            if not are_variants(original[0], other[0]):
                break
            last = original, other
    return last


def _score_sequences(context: SearchContext, sequences: Sequence[Sequence[int]]) -> Job[np.ndarray]:
    """Return the log-probability of each of `sequences`, which start an output, after their common prefix."""
    shared_count = next(
        (index for index, column in enumerate(zip(*sequences, strict=False)) if len(set(column)) > 1), 0
    )
    max_length = max(map(len, sequences)) - shared_count
    if shared_count + max_length > context.runner.architecture.decoder.max_positions - len(context.prompt):
        return np.zeros(len(sequences))
    prefix_tokens = [*context.prompt, *sequences[0][:shared_count]]
    (prefill,) = yield DecodeRequest(context.runner, context.encoding, [Branch(prefix_tokens)])
    tails, cache = (
        [list(sequence[shared_count:]) for sequence in sequences],
        prefill.cache.get_prefix(len(prefix_tokens) - 1),
    )
    branches = [
        Branch([prefix_tokens[-1], *tail, *[context.eos_token] * max_length][:max_length], cache)
        for tail in tails
    ]
    outputs = yield DecodeRequest(
        context.runner, context.encoding, branches, max_length, return_distribution=True
    )
    scores = [
        output.distribution[range(len(tail)), tail].sum() for output, tail in zip(outputs, tails, strict=True)
    ]
    return np.array(scores)
