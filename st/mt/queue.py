"""Completes a session's asynchronous translations in the background, without delaying its transcript."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from st.errors import StError
from st.events import Event, Segment, Skipped, Text
from st.mt.base import AsyncPairTranslator, Exchange, PairTranslator
from st.text.glossary.entries import Glossary
from st.text.sentences import find_sentence_ends
from st.text.timing import interpolate_words
from st.text.words import split_text

_WAIT_TIMEOUT_S = 0.2
_HISTORY_LENGTH = 4  # the number of earlier exchanges that a translator gets as context


class TranslationQueue:
    """All events of one session pass through this. Those of each target stay in order."""

    def __init__(self) -> None:
        self._queues: dict[
            str, _TargetQueue
        ] = {}  # only for targets that have had an asynchronous translator

    @property
    def is_drained(self) -> bool:
        """Whether `collect_events` has returned the results of all submitted events."""
        return all(queue.is_drained for queue in self._queues.values())

    def submit_events(
        self, events: Iterable[Event], translators: Mapping[str, PairTranslator], glossary: Glossary
    ) -> list[Event]:
        """Return the `events` that are complete. The results of the others come from `collect_events`.

        `translators` has, by target, the translator whose stream produced that target's text.
        """
        complete_events = []
        for event in events:
            translator = translators.get(event.lang)
            if isinstance(translator, AsyncPairTranslator) and not isinstance(event, Skipped):
                if event.lang not in self._queues:
                    self._queues[event.lang] = _TargetQueue(event.lang)
                self._queues[event.lang].translate_event(event, translator, glossary)
            elif queue := self._queues.get(event.lang):
                queue.forward_event(event)
            else:
                complete_events.append(event)
        return complete_events

    def collect_events(self) -> list[Event]:
        """Return the events that were completed since the last call. Raise any unexpected exception."""
        return [event for queue in self._queues.values() for event in queue.collect_events()]

    def wait_briefly(self) -> None:
        """Block until one more target has no work left, or for at most `_WAIT_TIMEOUT_S`."""
        if queue := next((queue for queue in list(self._queues.values()) if not queue.is_drained), None):
            queue.is_idle.wait(_WAIT_TIMEOUT_S)

    def cancel(self) -> None:
        """Discard the work that has not started. Any thread may call this."""
        for queue in list(self._queues.values()):
            queue.cancel()


class _TargetQueue:
    """Runs the tasks of one target in order, on a thread that exists only while there are tasks."""

    def __init__(self, target: str) -> None:
        self._unsent_text = ""  # committed source text of the open segment that is not yet a whole sentence
        self._lock, self.is_idle = threading.Lock(), threading.Event()
        self.is_idle.set()
        self._tasks: deque[Callable[[], list[Event]]] = deque()
        self._completed_events: list[Event] = []
        self._exception: BaseException | None = None
        self._assembler = _SegmentAssembler(target)  # only the worker thread uses it

    @property
    def is_drained(self) -> bool:
        with self._lock:
            return self.is_idle.is_set() and not (self._completed_events or self._exception)

    def forward_event(self, event: Event) -> None:
        """Queue an `event` that needs no translation behind the pending tasks."""
        with self._lock:
            if self.is_idle.is_set():
                self._completed_events.append(event)
                return
        self._add_task(lambda: [event])

    def translate_event(
        self, event: Text | Segment, translator: AsyncPairTranslator, glossary: Glossary
    ) -> None:
        """Queue the whole sentences of an `event` that carries source text. A `Segment` sends the rest."""
        if isinstance(event, Text):
            words = split_text(self._unsent_text + event.committed)
            end = max([0, *find_sentence_ends(words, translator.source)])
        else:
            words = split_text(self._unsent_text)
            end = len(words)
        self._unsent_text = "".join(words[end:])
        if text := "".join(words[:end]).strip():
            self._add_task(partial(self._assembler.add_sentences, text, event.segment, translator, glossary))
        if isinstance(event, Segment):
            self._add_task(partial(self._assembler.close_segment, event))

    def collect_events(self) -> list[Event]:
        if self._exception:
            raise self._exception
        with self._lock:
            events, self._completed_events = self._completed_events, []
        return events

    def cancel(self) -> None:
        with self._lock:
            self._tasks.clear()

    def _add_task(self, task: Callable[[], list[Event]]) -> None:
        with self._lock:
            self._tasks.append(task)
            if self.is_idle.is_set():
                self.is_idle.clear()
                # A daemon thread and no executor, so that an outage cannot delay the exit after Ctrl-C.
                threading.Thread(target=self._run_tasks, daemon=True).start()

    def _run_tasks(self) -> None:
        """Run the queued tasks in order, storing their events or exception, and then set `is_idle`."""
        events: list[Event] = []
        while True:
            with self._lock:
                self._completed_events += events
                if not self._tasks:
                    self.is_idle.set()
                    return
                task = self._tasks.popleft()
            try:
                events = task()
            except Exception as error:
                events, self._exception = [], error


class _SegmentAssembler:
    """Translates one target's sentences, and builds each segment's events from the translations."""

    def __init__(self, target: str) -> None:
        self._target = target
        self._history: deque[Exchange] = deque(maxlen=_HISTORY_LENGTH)
        # The state of the current segment:
        self._translated_words: list[str] = []
        self._untranslated_texts: list[str] = []
        self._error: StError | None = None

    def add_sentences(
        self, text: str, segment_index: int, translator: AsyncPairTranslator, glossary: Glossary
    ) -> list[Event]:
        """Translate `text`. After an error, the rest of the segment is skipped, so its text has no gap."""
        if not self._error:
            try:
                translation = translator.translate_sentences(text, glossary, tuple(self._history))
            except StError as error:
                self._error = error
        if self._error:
            self._untranslated_texts.append(text)
            return []
        self._history.append((text, translation))
        words = split_text(translation, add_leading_space=True)
        self._translated_words += words
        return [Text(self._target, segment_index, "".join(words), "")]

    def close_segment(self, source: Segment) -> list[Event]:
        """Return the `Segment` that translates `source`, and a `Skipped` for any untranslated text."""
        events: list[Event] = []
        if words := interpolate_words(source.words, self._translated_words):
            events.append(Segment.from_words(self._target, source.segment, source.source, words))
        if error := self._error:
            text, times_s = " ".join(self._untranslated_texts), (source.start_s, source.end_s)
            events.append(Skipped(self._target, *times_s, error.code, error.message, source.segment, text))
        self._translated_words, self._untranslated_texts, self._error = [], [], None
        return events
