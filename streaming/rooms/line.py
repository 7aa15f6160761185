"""A line of a room: one segment of one speaker's speech, with its caption in each language."""

import marshal
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import groupby, starmap
from typing import Any

from st.events import Word
from st.text.caption import Caption
from st.text.timing import interpolate_word_times, interpolate_words
from st.text.words import split_text

type WordFields = tuple[str, float, float, float]  # text, start_s, end_s, confidence
type _PackedCaption = tuple[str, str, str, bytes]  # language, committed, pending, marshalled word fields

_NO_ERRORS: Mapping[str, str] = {}


class Line:
    """A segment with its captions. Its times are on the room's clock, and are estimates until it is closed.

    A full garbage collection stops the whole server while it visits every tracked object, and a room
    may hold millions of words. So a line keeps its state in tuples of strings and bytes, which the
    collector stops tracking, and builds `Caption` and `Word` objects on demand.
    """

    __slots__ = (
        "__weakref__",
        "_captions",
        "complete_languages",
        "end_s",
        "error_codes",
        "id",
        "is_closed",
        "pending_languages",
        "revision",
        "source",
        "speaker",
        "start_s",
    )

    def __init__(
        self,
        id: int,
        speaker: str,
        source: str,
        start_s: float,
        end_s: float,
        captions: Mapping[str, Caption] | None = None,
        is_closed: bool = False,
        complete_languages: Iterable[str] = (),
    ) -> None:
        self.id, self.speaker, self.source, self.start_s, self.end_s = id, speaker, source, start_s, end_s
        self.is_closed, self.revision = is_closed, 0
        # In a closed line, each language is complete, pending (a chat model is translating it), or missing.
        # A complete language may have no caption, if its words belong to an adjacent line.
        self.complete_languages = tuple(complete_languages)
        self.pending_languages: tuple[str, ...] = ()
        self.error_codes = _NO_ERRORS  # by language: why its translation failed
        self._captions: tuple[_PackedCaption, ...] = ()
        for lang, caption in (captions or {}).items():
            self._set_caption(lang, caption)

    @property
    def caption_languages(self) -> list[str]:
        return [lang for lang, *_ in self._captions]

    def get_caption(self, lang: str) -> Caption:
        """Return the caption in `lang`, which is empty if the line has none."""
        _, committed, pending, packed_words = self._find_caption(lang)
        return Caption(committed, pending, tuple(starmap(Word, _unpack_words(packed_words))))

    def get_text(self, lang: str) -> str:
        """Return the committed text in `lang`, without the cost of unpacking its words."""
        return self._find_caption(lang)[1]

    def dump_captions(self) -> Iterator[tuple[str, str, list[WordFields]]]:
        """Yield the language, committed text and words of each caption, as `load_caption` takes them."""
        return ((lang, committed, _unpack_words(words)) for lang, committed, _, words in self._captions)

    def load_caption(self, lang: str, committed: str, words: list[WordFields], pending: str = "") -> None:
        """Replace the caption in `lang`, from plain values such as `dump_captions` yields."""
        other_captions = (caption for caption in self._captions if caption[0] != lang)
        self._captions = (*other_captions, (lang, committed, pending, marshal.dumps(words) if words else b""))

    def is_untranslated(self, lang: str) -> bool:
        """Return whether the line is closed and has source text, but no complete caption in `lang`."""
        return self.is_closed and lang not in self.complete_languages and bool(self.get_text(self.source))

    def needs_translation(self, lang: str) -> bool:
        """Return whether the line is untranslated in `lang`, and no translation is pending."""
        return self.is_untranslated(lang) and lang not in self.pending_languages

    def get_words(self, lang: str) -> tuple[Word, ...]:
        """Return the committed words in `lang`. An unfinished caption's are spread evenly over the line."""
        caption = self.get_caption(lang)
        if caption.words:
            return caption.words
        texts, line_span = split_text(caption.committed), Word(" ", self.start_s, self.end_s, 1)
        return tuple(interpolate_word_times([line_span], texts, [1] * len(texts)))

    def append_text(self, lang: str, committed: str, pending: str, now_s: float) -> None:
        """Append `committed` and replace `pending` in `lang`. An open line is extended to `now_s`."""
        self._set_caption(lang, Caption(self.get_text(lang) + committed, pending))
        self.end_s = self.end_s if self.is_closed else now_s

    def finish_caption(self, lang: str, words: Sequence[Word]) -> None:
        """Make `words` the final caption in `lang`, and mark that language complete."""
        self._set_caption(lang, Caption.from_words(list(words)))
        self.complete_languages = tuple({*self.complete_languages, lang})
        self.pending_languages = tuple({*self.pending_languages} - {lang})
        self.error_codes = {
            other: code for other, code in self.error_codes.items() if other != lang
        } or _NO_ERRORS

    def record_error(self, lang: str, code: str) -> None:
        """Mark the translation into `lang` as failed, with the error code `code`."""
        self.complete_languages = tuple({*self.complete_languages} - {lang})
        self.pending_languages = tuple({*self.pending_languages} - {lang})
        self.error_codes = {**self.error_codes, lang: code}

    def close(
        self, start_s: float, end_s: float, complete_languages: set[str], pending_languages: set[str]
    ) -> None:
        """Set the final times, and the state of each language. One that has failed stays missing."""
        self.is_closed, self.start_s, self.end_s = True, start_s, end_s
        self.complete_languages = tuple(
            {*self.complete_languages} | (complete_languages - self.error_codes.keys())
        )
        self.pending_languages = tuple(pending_languages - {*self.complete_languages, *self.error_codes})

    def force_close(self) -> None:
        """Close the line with the text committed so far, because its speaker's session no longer exists.

        Its translations may cover only part of its transcript, so this marks only the source complete.
        """
        for lang, _, pending, packed_words in self._captions:
            if pending or not packed_words:
                self._set_caption(lang, Caption.from_words(list(self.get_words(lang))))
        self.is_closed, self.pending_languages = True, ()
        self.complete_languages = tuple({*self.complete_languages, self.source})

    def merge_translation(self, lang: str, translation: Sequence[Word]) -> None:
        """Finish the caption in `lang` from `translation`, a new translation of the whole line.

        Viewers have already seen the committed words, so those are kept and only the remainder is appended.
        """
        committed = self.get_words(lang)
        old_texts, new_texts = (
            [word.text.strip(" .,;:!?") for word in words] for words in (committed, translation)
        )
        matches = SequenceMatcher(None, old_texts, new_texts, autojunk=False).get_matching_blocks()[:-1]
        offset = matches[-1].b - matches[-1].a if matches else 0
        remainder = translation[len(committed) + offset :]
        texts = [word.text for word in (*committed, *remainder)]
        self.finish_caption(
            lang,
            interpolate_words(translation, texts) if committed and remainder else committed or translation,
        )

    def build_message(self, lang: str) -> dict[str, Any]:
        """Return the `line` message for viewers of `lang`. It is a full snapshot, not a delta."""
        caption = self.get_caption(lang)
        message = {
            "type": "line",
            "revision": self.revision,
            "id": self.id,
            "speaker": self.speaker,
            "source": self.source,
            "start_s": round(self.start_s, 1),
            "text": caption.committed,
            "pending": caption.pending,
            "closed": self.is_closed,
        }
        if lang != self.source:
            _, message["original"], message["original_pending"], _ = self._find_caption(self.source)
        if lang in self.error_codes:
            message["fault"] = self.error_codes[lang]
        if any(word.has_low_confidence for word in caption.words):
            runs = groupby(caption.words, lambda word: word.has_low_confidence)
            message["runs"] = [
                ["".join(word.text for word in words), is_doubtful] for is_doubtful, words in runs
            ]
        return message

    def _find_caption(self, lang: str) -> _PackedCaption:
        """Return the packed caption in `lang`, or an empty one."""
        return next((caption for caption in self._captions if caption[0] == lang), (lang, "", "", b""))

    def _set_caption(self, lang: str, caption: Caption) -> None:
        # marshal would write a NumPy scalar as bytes.
        words = [(w.text, float(w.start_s), float(w.end_s), float(w.confidence)) for w in caption.words]
        self.load_caption(lang, caption.committed, words, caption.pending)


def _unpack_words(packed_words: bytes) -> list[WordFields]:
    return marshal.loads(packed_words) if packed_words else []
