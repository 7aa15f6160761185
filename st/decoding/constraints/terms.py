"""Replaces the model's translation of each glossary term in a source with the glossary's translation.

The model translates the unmodified source and never reads a term that replaces its words, so the rest of its
output is the same as without a glossary.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import regex

from st.decoding.constraints.insertion import RequiredPhrase, insert_phrases
from st.decoding.constraints.term_agreement import AgreementEditor
from st.decoding.constraints.term_alignment import AttentionShares, PhraseAlignment
from st.decoding.constraints.term_spans import SpanAssignment
from st.decoding.hypothesis import Hypothesis, SearchContext
from st.engine.requests import Encoding, Job
from st.text.glossary.inflection import pluralize_phrase
from st.text.glossary.replacements import Edit, apply_replacements, create_replacements
from st.text.glossary.terms import Term, VerbatimTerm, find_words
from st.text.output_units import DecodedOutput
from st.text.tokenizers.vocabulary import Vocabulary
from st.text.words import decode_text

_MIN_WORD_LETTERS = 3  # a shorter word of a source phrase is not aligned on its own
_NEIGHBOR_COUNT = 8  # source words on each side of a term that compete for its translation
_COMPOUNDING_LANGUAGES = frozenset("de nl af lb sv da no nn is fi et hu".split())
_LINKING_S = regex.compile(r"s[bdfghr]\p{L}")  # in one token with the next part of its compound
_SENTENCE_START = regex.compile(r"(?r)(?:^|[.!?]\s)[\s\p{Pi}\p{Ps}\"¿¡]*$")


class TermSource(Protocol):
    """The source of a translation: a text, or speech with its transcript."""

    @property
    def text(self) -> str:
        """The text that the terms index."""

    def get_positions(self, start: int, end: int) -> slice:
        """Return the columns of a hypothesis's alignment for the characters `text[start:end]`."""

    def encode_masked(self, context: SearchContext, ranges: Sequence[slice]) -> Job[Encoding]:
        """Return the encoding of `context` with the positions of `ranges` hidden."""

    def build_substituted_context(self, terms: Sequence[Term]) -> Job[SearchContext | None]:
        """Return a context for the source with `terms` already translated, or None if it is not a text."""


@dataclass(frozen=True)
class TermConstraint:
    """A `DecodingConstraint` that puts `terms`, which occur in `source`, into a translation in `lang`."""

    terms: Sequence[Term]
    source: TermSource
    lang: str
    vocabulary: Vocabulary
    tokenize: Callable[[str], list[int]]

    def __call__(self, context: SearchContext, prefix: Hypothesis, hypothesis: Hypothesis) -> Job[Hypothesis]:
        """Return `hypothesis` with replacements for the terms. The committed `prefix` does not change."""
        constrained, omitted = yield from self._replace_terms(context, prefix, hypothesis)
        if phrases := list(self._create_phrases(omitted)):
            hypothesis = yield from insert_phrases(
                context, self.vocabulary, phrases, len(prefix.tokens), hypothesis
            )
            constrained, _ = yield from self._replace_terms(context, prefix, hypothesis)
        return constrained

    def _replace_terms(
        self, context: SearchContext, prefix: Hypothesis, hypothesis: Hypothesis
    ) -> Job[tuple[Hypothesis, list[Term]]]:
        """Return `hypothesis` with its replacements, and the terms that it does not translate at all."""
        hypothesis = replace(hypothesis, replacements=prefix.replacements)
        if not (terms := self._find_pending_terms(prefix, hypothesis)):
            return hypothesis, []
        output = DecodedOutput.from_tokens(self.vocabulary, hypothesis.tokens, len(prefix.tokens))
        if not output.units:
            return hypothesis, terms
        shares = {term: self._compute_shares(term, hypothesis) for term in terms}
        for term in terms if self.lang in _COMPOUNDING_LANGUAGES else ():
            output = output if term.is_in(output.text) else shares[term].split_compounds(output)
        assignment = SpanAssignment(output)
        alignments = {term: shares[term].align(output.units) for term in terms}
        terms = [term for term in terms if not assignment.claim_match(term, alignments[term])]
        if not terms:
            return hypothesis, []
        scored = yield [
            self._score_with_masking(context, hypothesis, output, term, alignments[term]) for term in terms
        ]
        spans = assignment.assign_spans(dict(zip(terms, scored, strict=True)))
        edits = yield from self._create_edits(context, prefix, output, spans)
        replacements = (*prefix.replacements, *create_replacements(self.vocabulary, hypothesis.tokens, edits))
        return replace(hypothesis, replacements=replacements), [term for term in terms if term not in spans]

    def _find_pending_terms(self, prefix: Hypothesis, hypothesis: Hypothesis) -> list[Term]:
        """Return the terms that still need a replacement.

        A term needs none if `prefix` has its replacement, or if it is an address or a number that
        `hypothesis` contains.
        """
        text, pending_terms = self._get_text(hypothesis), []
        replaced = " ".join(span.text for span in prefix.replacements)
        for index, term in enumerate(self.terms):
            if isinstance(term, VerbatimTerm):
                is_done = term.is_in(text)
            else:
                forms = (term, replace(term, translation=pluralize_phrase(term.translation, self.lang)))
                starts = {start for form in forms for start, _ in form.find_matches(replaced)}
                is_done = len(starts) > sum(
                    other.translation == term.translation for other in self.terms[:index]
                )
            if not is_done:
                pending_terms.append(term)
        return pending_terms

    def _get_text(self, hypothesis: Hypothesis) -> str:
        """Return the text of `hypothesis` with its replacements applied."""
        words = apply_replacements(self.vocabulary, hypothesis.tokens, hypothesis.replacements)
        return "".join(word.text for word in words)

    def _compute_shares(self, term: Term, hypothesis: Hypothesis) -> AttentionShares:
        """Return the attention of `hypothesis` on the source words of `term` and on their neighbors."""
        spans = [word.span() for word in find_words(self.source.text)]
        first, stop = (bisect_left(spans, (index, 0)) for index in (term.start, term.end))
        words = [(start, end) for start, end in spans[first:stop] if end - start >= _MIN_WORD_LETTERS]
        phrase_spans = list(dict.fromkeys([(term.start, term.end), *words]))
        neighbor_spans = [
            *spans[max(0, first - _NEIGHBOR_COUNT) : first],
            *spans[stop : stop + _NEIGHBOR_COUNT],
        ]
        phrase_ranges, neighbor_ranges = (
            [self.source.get_positions(*span) for span in char_spans]
            for char_spans in (phrase_spans, neighbor_spans)
        )
        return AttentionShares.from_ranges(hypothesis, phrase_ranges, neighbor_ranges)

    def _score_with_masking(
        self,
        context: SearchContext,
        hypothesis: Hypothesis,
        output: DecodedOutput,
        term: Term,
        alignment: PhraseAlignment,
    ) -> Job[PhraseAlignment]:
        """Add the effect of masking `term` in the source to `alignment`, unless its units are committed."""
        if not alignment.candidate_indices or output.is_committed(alignment.candidate_indices[-1]):
            return alignment
        # Any other occurrence of the term would reveal it.
        ranges = [
            self.source.get_positions(other.start, other.end)
            for other in self.terms
            if other.translation == term.translation
        ]
        masked = yield from self.source.encode_masked(context, ranges)
        return (yield from alignment.add_masking_scores(context, masked, hypothesis))

    def _create_edits(
        self, context: SearchContext, prefix: Hypothesis, output: DecodedOutput, spans: Mapping[Term, range]
    ) -> Job[list[Edit]]:
        """Return an edit for each of `spans` that can still change, in the order of `output`."""
        edits: list[Edit] = []
        is_german = self.lang == "de"
        inflected = {term: self._inflect_term(term, span, output) for term, span in spans.items()}
        for term, span in sorted(spans.items(), key=lambda item: item[1].start):
            if edit := self._create_edit(inflected[term], span, output):
                edits.append(edit)
        if not edits:
            return edits
        if self.lang in _COMPOUNDING_LANGUAGES:
            edits = _join_compounds(edits, output.text, is_german)
        substituted_context = yield from self.source.build_substituted_context(
            [inflected.get(term, term) for term in self.terms]
        )
        editor = AgreementEditor(
            substituted_context or context,
            output,
            self._get_text(prefix),
            self.lang,
            self.vocabulary,
            self.tokenize,
        )
        extended = (yield from editor.copy_inflections(edits)) if substituted_context else list(edits)
        # A German plural has no gender, and only the last part of a compound decides the gender.
        plural_ends = {
            output.units[span[-1]].end for term, span in spans.items() if term.is_inflected and is_german
        }
        fixed_flags = [edit.end in plural_ends or edit.text[-2:-1] == "-" for edit in edits]
        for index, edit in enumerate(edits):
            extended[index] = edit if fixed_flags[index] else extended[index]
            fixed_flags[index] |= extended[index].start < edit.start
        return (yield from editor.adapt_articles(extended, fixed_flags))

    def _inflect_term(self, term: Term, span: range, output: DecodedOutput) -> Term:
        """Return `term` in the plural, if its source phrase is inflected and the model wrote a plural."""
        is_plural = term.is_inflected and any(output.units[index].text.endswith(("s", "x")) for index in span)
        return replace(term, translation=pluralize_phrase(term.translation, self.lang)) if is_plural else term

    def _create_edit(self, term: Term, span: range, output: DecodedOutput) -> Edit | None:
        """Return the edit that replaces the units in `span` with `term`, or None if they cannot change."""
        text, translation = output.text, term.translation
        start, end = output.units[span[0]].start, output.units[span[-1]].end
        if output.is_committed(span[0]):  # so the term can only be completed
            shown, rest = text[start : output.committed_end], translation[output.committed_end - start :]
            is_begun = end > output.committed_end and translation.casefold().startswith(shown.casefold())
            return Edit(output.committed_end, end, rest) if is_begun and rest else None
        starts_sentence = text[start].isupper() and _SENTENCE_START.search(text, 0, start)
        if starts_sentence and translation.split()[0].islower() and not isinstance(term, VerbatimTerm):
            translation = translation[0].title() + translation[1:]
        return Edit(start, end, translation)

    def _create_phrases(self, omitted: Sequence[Term]) -> Iterator[RequiredPhrase]:
        """Yield the addresses and numbers in `omitted`. Any other term would need words to connect it."""
        for term in {term.translation: term for term in omitted if isinstance(term, VerbatimTerm)}.values():
            tokens = tuple(self.tokenize(term.translation))
            if term.is_in(decode_text(self.vocabulary, tokens)):
                yield RequiredPhrase(tokens, term.is_in)


def _join_compounds(edits: Sequence[Edit], text: str, is_german: bool) -> list[Edit]:
    """Join each of `edits` with a hyphen to the other parts of its compound in `text`."""
    joined: list[Edit] = []
    starts = {edit.start for edit in edits}
    for start, end, translation in edits:
        word_start = start - len(regex.split(r"\P{L}", text[:start])[-1]) if text[start].isalpha() else start
        if joined and word_start < joined[-1].end:
            previous = joined.pop()
            start, translation = previous.start, f"{previous.text}{text[previous.end : start]}-{translation}"
        elif word_start < start:
            start, translation = word_start, f"{text[word_start:start]}-{translation}"
        if text[end : end + 1].isalpha() and end not in starts:
            end += bool(_LINKING_S.match(text, end))
            is_noun = is_german and text[word_start].isupper()
            translation, end = f"{translation}-{text[end].upper() if is_noun else text[end]}", end + 1
        joined.append(Edit(start, end, translation))
    return joined
