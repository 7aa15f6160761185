"""The text of one segment in one language, as recognizers and translators produce it."""

from collections.abc import Sequence
from dataclasses import dataclass

from st.events import Word
from st.text.glossary.replacements import split_phrases
from st.text.words import split_text


@dataclass(frozen=True)
class Caption:
    """A segment's whole text so far. `committed` only grows, while `pending` may be replaced.

    `words` has the timed words once the segment is closed, and is empty until then.
    """

    committed: str = ""
    pending: str = ""
    words: tuple[Word, ...] = ()

    @classmethod
    def from_words(cls, words: Sequence[Word]) -> Caption:
        """Create the caption of a closed segment."""
        return cls("".join(word.text for word in words), words=tuple(split_phrases(words)))

    def as_pending(self) -> Caption:
        """Return the same text with none of it committed."""
        return Caption(pending=self.committed + self.pending)


@dataclass(frozen=True)
class PartialText:
    """The text of an open segment: a `caption` for display, and the same text as `words` for a translator.

    The first `committed_count` words are final, except that the closing punctuation of the last one may
    still change. Each word has its leading space.
    """

    caption: Caption
    words: Sequence[str]
    committed_count: int

    @classmethod
    def from_words(cls, words: Sequence[str], committed_count: int) -> PartialText:
        caption = Caption("".join(words[:committed_count]), "".join(words[committed_count:]))
        return cls(caption, words, committed_count)

    @classmethod
    def from_caption(cls, caption: Caption) -> PartialText:
        words = split_text(caption.committed + caption.pending)
        return cls(caption, words, len(split_text(caption.committed)))
