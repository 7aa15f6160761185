"""A session turns audio into events. It has no sockets or clock, so servers and evaluations share it."""

from collections.abc import Callable, Sequence

from st.audio.samples import Samples
from st.audio.segmenter import (
    PASSAGE_PAUSES,
    SENTENCE_PAUSES,
    UTTERANCE_PAUSES,
    PauseThresholds,
    Segmenter,
    SpeechSegment,
    build_pause_thresholds,
)
from st.audio.vad import VoiceDetector
from st.engine.requests import BlockingCall, Job
from st.errors import StError
from st.events import Event
from st.languages import get_base_language
from st.mt.queue import TranslationQueue
from st.pipeline.event_builder import EventBuilder
from st.pipeline.router import Router
from st.pipeline.target_converter import TargetConverter
from st.pipeline.utterance import Omission, Utterance

_FIRST_UPDATE_S = 1.0
_UPDATE_TOLERANCE_S = 0.05  # the segmenter takes audio in whole windows
_MAX_INITIAL_SKIPPED_S = 120  # of a file's speech without any translation, after which the session fails


class Session:
    """Translates one audio stream into `targets`. A `source` of None detects the language of each segment.

    A live session reports words while they are spoken. Any other reports only closed segments.
    The methods that return a job must run on the system's scheduler, one at a time.
    """

    def __init__(self, router: Router, targets: Sequence[str], source: str | None, is_live: bool) -> None:
        self.router, self.targets, self._is_live = router, targets, is_live
        # Called with the index and the audio of each closed segment that has output.
        self.on_segment_closed: Callable[[int, SpeechSegment], None] = lambda *_: None
        self._source = source and get_base_language(source)
        self._segmenter = Segmenter(VoiceDetector(), self._choose_pauses())
        self._open_utterance: Utterance | None = None
        self._prior_lang: str | None = None  # the last language that was detected with confidence
        self._context: object = None  # the recognizer's state after the last closed segment
        self._skipped_s = 0.0
        self._event_builder = EventBuilder()
        self._translation_queue = TranslationQueue()
        self._converter = TargetConverter(targets)

    @property
    def is_in_pause(self) -> bool:
        """Whether the audio so far ends between words."""
        return self._segmenter.is_in_pause

    @property
    def is_drained(self) -> bool:
        """Whether the events of all asynchronous translations have been returned."""
        return self._translation_queue.is_drained

    @property
    def _target_langs(self) -> list[str]:
        """The targets without their scripts. Two scripts of one language share all model work."""
        return list(dict.fromkeys(map(get_base_language, self.targets)))

    def feed(self, samples: Samples, flush: bool = False) -> Job[list[Event]]:
        """Process any number of 16 kHz `samples`, and return the new events.

        `flush` closes the open segment, as at the end of the audio. More audio may still follow.
        After the last audio, call `drain_translations` until the session `is_drained`.
        """
        utterances = yield from self.encode_segments(samples, flush)
        events = self.build_events((yield from self.decode_segments(utterances))) if utterances else []
        if self._is_live and (speech := self._segmenter.get_open_segment()) and self._needs_update(speech):
            events += yield from self._update_open_segment(speech)
        return events + self._collect_translations()

    def drain_translations(self) -> Job[list[Event]]:
        """Wait a fraction of a second for asynchronous translations, and return their new events."""
        if not self.is_drained:
            yield BlockingCall(self._translation_queue.wait_briefly)
        return self._collect_translations()

    def feed_and_drain(self, samples: Samples, flush: bool) -> Job[list[Event]]:
        """Run `feed`, and then wait until the session `is_drained`."""
        events = yield from self.feed(samples, flush)
        while not self.is_drained:
            events += yield from self.drain_translations()
        return events

    def retarget(self, targets: Sequence[str]) -> None:
        """Replace the targets, between two jobs. The open segment gets these and keeps its old ones."""
        self.targets = targets
        self._converter.add_targets(targets)
        self._segmenter.pauses = self._choose_pauses()
        if self._open_utterance:
            self._open_utterance.add_targets(self._target_langs)

    def estimate_cost(self) -> float:
        """Return the work of keeping up with live speech, in transcripts."""
        return self.router.estimate_cost(self._source or self._prior_lang, self._target_langs)

    def close(self) -> None:
        """Cancel the asynchronous translations that have not started. Any thread may call this."""
        self._translation_queue.cancel()

    # The three steps of `feed`, for a file. `decode_segments` jobs may overlap each other and later steps.

    def encode_segments(self, samples: Samples, flush: bool) -> Job[list[Utterance]]:
        """Encode the segments that `samples` or `flush` close, and decide their languages."""
        segments = self._segmenter.push(samples) + (self._segmenter.flush() if flush else [])
        return (yield from self._encode_closed_segments(segments)) if segments else []

    def decode_segments(self, utterances: Sequence[Utterance]) -> Job[list[Utterance]]:
        """Finish `utterances`. The result also has new ones, in order of time, for speech that they omit."""
        groups = yield [self._finish_with_omissions(utterance) for utterance in utterances]
        return [utterance for group in groups for utterance in group]

    def build_events(self, utterances: Sequence[Utterance]) -> list[Event]:
        """Return the events of the finished `utterances`. Calls must follow the order of the audio.

        Raises the first routing error if the session has had no output yet, as its options are then wrong.
        """
        events: list[Event] = []
        errors: list[StError] = []
        for utterance in utterances:
            index = self._event_builder.segment_index
            events += self._dispatch_events(self._event_builder.close_segment(utterance), utterance)
            if self._event_builder.segment_index > index:
                self.on_segment_closed(index, utterance.transcribed_speech)
            errors += utterance.errors.values()
            self._skipped_s += utterance.speech.duration_s if utterance.errors else 0
            self._context = self._get_next_context(utterance)
        has_output = self._event_builder.segment_index > 0
        if errors and not has_output and (self._is_live or self._skipped_s > _MAX_INITIAL_SKIPPED_S):
            raise StError(t"{errors[0]}", errors[0].code)  # a copy, as the router shares the original
        return events + self._collect_translations()

    def _choose_pauses(self) -> PauseThresholds:
        """Choose the pauses that close a segment. Long segments give more context, but may mix languages."""
        if max_segment_s := self.router.recognizer.capabilities.max_segment_s:
            return build_pause_thresholds(max_segment_s)
        if self._source is None:
            return UTTERANCE_PAUSES
        if not self._is_live:
            return PASSAGE_PAUSES
        translates_speech = any(
            self.router.translates_speech(self._source, target) for target in self.targets
        )
        return SENTENCE_PAUSES if translates_speech else UTTERANCE_PAUSES

    def _needs_update(self, speech: SpeechSegment) -> bool:
        """Return whether the open segment `speech` has enough new audio for an update of its text."""
        if not self.router.recognizer.capabilities.supports_updates:
            return False
        if not any(map(self.router.has_text, self._target_langs)):  # units wait for the segment's end
            return False
        if self._open_utterance is None:
            return speech.duration_s >= _FIRST_UPDATE_S
        new_audio_s = speech.duration_s - self._open_utterance.speech.duration_s
        return new_audio_s >= self.router.policy.update_interval_s - _UPDATE_TOLERANCE_S

    def _update_open_segment(self, speech: SpeechSegment) -> Job[list[Event]]:
        """Decode the unfinished `speech` and return its events. Close its prefix if the decoder cuts it."""
        self._open_utterance = utterance = self._open_utterance or self._create_utterance()
        yield from utterance.encode(speech, is_closed=False)
        self._prior_lang = utterance.decide_language(self._prior_lang, is_closed=False)
        if not utterance.language:
            return []
        captions, cut_s = yield from utterance.update()
        events = self._dispatch_events(self._event_builder.build_text_events(captions), utterance)
        if cut_s:  # the audio after the cut starts a new segment
            self._segmenter.discard_prefix(cut_s)
            utterances = yield from self._encode_closed_segments([speech.split(cut_s)[0]])
            events += self.build_events((yield from self.decode_segments(utterances)))
        return events

    def _encode_closed_segments(self, segments: Sequence[SpeechSegment]) -> Job[list[Utterance]]:
        """Encode `segments` concurrently, so that they share batches. The first continues the open one."""
        utterances = [self._open_utterance or self._create_utterance()]
        utterances += [self._create_utterance() for _ in segments[1:]]
        self._open_utterance = None
        yield [each.encode(speech, is_closed=True) for each, speech in zip(utterances, segments, strict=True)]
        confident_langs = (utterance.confident_language for utterance in utterances)
        self._prior_lang = self._prior_lang or next(filter(None, confident_langs), None)
        for utterance in utterances:
            self._prior_lang = utterance.decide_language(self._prior_lang, is_closed=True)
        return utterances

    def _finish_with_omissions(self, utterance: Utterance) -> Job[list[Utterance]]:
        """Finish `utterance`, and recursively recognize the speech that it omits."""

        def recover_omissions(omissions: Sequence[Omission], context: object) -> Job[list[Utterance]]:
            recovered = []
            for speech, targets in omissions:
                omitted = Utterance(self.router, targets, self._source, context)
                yield from omitted.encode(speech, is_closed=True)
                omitted.decide_language(utterance.language, is_closed=True)
                recovered += yield from self._finish_with_omissions(omitted)
            return recovered

        yield from utterance.finish()
        before, after = utterance.get_omissions()
        earlier = yield from recover_omissions(before, context=None)
        later = yield from recover_omissions(after, self._get_next_context(utterance))
        return [*earlier, utterance, *later]

    def _create_utterance(self) -> Utterance:
        return Utterance(self.router, self._target_langs, self._source, self._context)

    def _get_next_context(self, utterance: Utterance) -> object:
        """Return the context after `utterance`. A file has none, as its segments are decoded concurrently."""
        return utterance.next_context if self._is_live else None

    def _dispatch_events(self, events: Sequence[Event], utterance: Utterance) -> list[Event]:
        """Queue the `events` that await an asynchronous translation, and return the rest by target."""
        glossary = self.router.glossary
        complete_events = self._translation_queue.submit_events(events, utterance.translators, glossary)
        return self._converter.convert_events(complete_events, glossary)

    def _collect_translations(self) -> list[Event]:
        return self._converter.convert_events(self._translation_queue.collect_events(), self.router.glossary)
