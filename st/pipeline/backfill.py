"""Translates a closed segment into a language that was not a target while it was spoken."""

from collections.abc import Sequence

from st.audio.samples import Samples
from st.engine.requests import Job
from st.events import Segment, Word
from st.pipeline.router import Router
from st.pipeline.session import Session
from st.text.orthography import Orthography


def translate_words(router: Router, words: Sequence[Word], source: str, target: str) -> Job[Sequence[Word]]:
    """Translate the transcript `words`. The result is timed like them, and is in the script of `target`."""
    for pair in router.get_text_pairs(source, target):
        translator = yield from router.load_translator(*pair)
        words = yield from translator.translate_words(words, router.glossary)
    return Orthography(target, router.glossary).convert_words(words)


def translate_audio(router: Router, samples: Samples, source: str, target: str) -> Job[Sequence[Word]]:
    """Translate the 16 kHz `samples`. The words are timed from the first sample."""
    events = yield from Session(router, [target], source, is_live=False).feed_and_drain(samples, flush=True)
    return [word for event in events if isinstance(event, Segment) for word in event.words]
