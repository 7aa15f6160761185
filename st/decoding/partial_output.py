"""The tokens of one unfinished output, of which a prefix is committed."""

import re
from dataclasses import replace
from itertools import takewhile

from st.decoding.hypothesis import Hypothesis
from st.text.caption import Caption, PartialText
from st.text.glossary.replacements import apply_replacements
from st.text.tokenizers.vocabulary import Vocabulary
from st.text.words import TokenSpan, find_word_end

_FIRST_LETTER = re.compile(r"(?<=^ )\w")


class PartialOutput:
    """`capitalize` upper-cases the first letter, for a segment that is known to start a sentence.

    From one second of audio, a model may assume that it is inside one.
    """

    def __init__(self, vocabulary: Vocabulary, capitalize: bool = False) -> None:
        self._vocabulary, self._capitalize = vocabulary, capitalize
        self.hypothesis = Hypothesis()
        self.committed_count = 0  # of tokens

    @property
    def log_probs(self) -> tuple[float, ...]:
        """The log-probabilities of the committed tokens."""
        return self.hypothesis.log_probs[: self.committed_count]

    def get_words(self, token_count: int | None = None) -> list[TokenSpan]:
        """Return the words of the first `token_count` tokens, or of all, with glossary terms replaced."""
        hypothesis = self.hypothesis if token_count is None else self.hypothesis.get_prefix(token_count)
        words = apply_replacements(self._vocabulary, hypothesis.tokens, hypothesis.replacements)
        if words and self._capitalize:
            text = _FIRST_LETTER.sub(lambda match: match[0].title(), words[0].text)
            words[0] = replace(words[0], text=text)
        return words

    def get_partial_text(self) -> PartialText:
        spans = self.get_words()
        words = [span.text for span in spans]
        committed = "".join(span.text for span in self.get_words(self.committed_count))
        caption = Caption(committed, "".join(words)[len(committed) :])
        return PartialText(caption, words, sum(span.start < self.committed_count for span in spans))

    def get_caption(self) -> Caption:
        return self.get_partial_text().caption

    def commit_words(self, stable_count: int) -> None:
        """Commit the whole words within the first `stable_count` tokens."""
        stable_ends = takewhile(lambda end: end <= stable_count, self._find_word_ends())
        self.committed_count = max([self.committed_count, *stable_ends])

    def truncate(self, token_count: int) -> None:
        """Keep and commit only the first `token_count` tokens. No later one may have been reported."""
        self.hypothesis, self.committed_count = self.hypothesis.get_prefix(token_count), token_count

    def _find_word_ends(self) -> list[int]:
        """Return the token counts at which a word is complete.

        Closing punctuation is not counted, because the next word may change it.
        """
        tokens, ends = self.hypothesis.tokens, []
        for word in self.get_words():
            end = find_word_end(self._vocabulary, tokens, word)
            if word.start < end < len(tokens):
                ends.append(end)
        return ends
