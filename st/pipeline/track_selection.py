"""Selects the audio track of a recording by its tag, its speech and its detected language."""

from collections.abc import Callable, Collection
from concurrent.futures import Future
from functools import cache

from st.asr.base import LanguageDetection, Recognizer, SegmentOptions
from st.audio.recording import Recording
from st.audio.segmenter import SpeechSegment
from st.audio.speech_sample import SpeechSample, find_speech_track
from st.audio.tracks import AudioTrack, format_tracks, parse_track_selector, rank_tracks
from st.engine.requests import Job
from st.errors import AudioError
from st.languages import get_language_name

_DETECTION_SEGMENT_COUNT = 3  # the longest of a track's sample
_LIKELY_PROBABILITY, _POSSIBLE_PROBABILITY = 0.5, 0.05

type SubmitJob = Callable[[Job[list[LanguageDetection]]], Future[list[LanguageDetection]]]


class TrackSelector:
    """Samples and classifies each track at most once. `submit` runs the recognizer's jobs."""

    def __init__(self, recording: Recording, recognizer: Recognizer, submit: SubmitJob) -> None:
        self._recording, self._recognizer, self._submit = recording, recognizer, submit
        self._get_sample = cache(self._sample_speech)
        self._get_probabilities = cache(self._detect_language)

    def select_track(self, selector: int | str | None, languages: Collection[str]) -> AudioTrack | None:
        """Return the track that `selector` names, or else the best one for the expected `languages`.

        None leaves the choice to the recording. Raises `AudioError` if no track fits.
        """
        recording, selector = self._recording, parse_track_selector(selector)
        if isinstance(selector, int):
            if track := next((each for each in recording.tracks if each.index == selector), None):
                return track
            raise self._build_missing_track_error(str(selector))
        if selector:
            return self._select_by_language(selector)
        if not languages:
            return None
        ranked = rank_tracks(recording.tracks, languages)
        if len(ranked) == 1:
            return ranked[0]
        return self._find_by_detection(ranked, languages) or self._select_fallback(ranked, languages)

    def _select_by_language(self, language: str) -> AudioTrack:
        """Return a track that is tagged as `language`, or else one in which it is detected."""
        ranked = rank_tracks(self._recording.tracks, [language])
        if tagged := [track for track in ranked if track.language == language]:
            return find_speech_track(tagged, self._get_voiced_s) or tagged[0]
        if track := self._find_by_detection(ranked, [language]):
            return track
        raise self._build_missing_track_error(f"in {get_language_name(language)}")

    def _find_by_detection(self, ranked: list[AudioTrack], languages: Collection[str]) -> AudioTrack | None:
        """Return the first of `ranked` with enough speech that is probably in one of `languages`."""

        def get_matching_s(track: AudioTrack) -> float:
            is_match = self._get_probability(track, languages) >= _LIKELY_PROBABILITY
            return self._get_voiced_s(track) if is_match else 0

        return find_speech_track(ranked, get_matching_s)

    def _select_fallback(self, ranked: list[AudioTrack], languages: Collection[str]) -> AudioTrack:
        """Return the best of `ranked` if detection found no match. Raise `AudioError` if all are excluded.

        Detection is weak for some languages, so only a tag and detection together exclude a track.
        """
        if not (voiced := [track for track in ranked if self._get_voiced_s(track)]):
            return ranked[0]
        if tagged := next((track for track in voiced if track.language in languages), None):
            return tagged
        probabilities = {track: self._get_probability(track, languages) for track in voiced}
        possible = [t for t in voiced if not t.language or probabilities[t] >= _POSSIBLE_PROBABILITY]
        if not possible:
            raise self._build_missing_track_error(
                f"with speech in {' or '.join(map(get_language_name, languages))}"
            )
        return max(possible, key=probabilities.__getitem__)

    def _get_voiced_s(self, track: AudioTrack) -> float:
        return self._get_sample(track).voiced_s

    def _get_probability(self, track: AudioTrack, languages: Collection[str]) -> float:
        """Return the probability that `track` is in one of `languages`."""
        if len(self._recognizer.capabilities.languages) == 1:  # the model cannot detect a language
            return float(track.language in (None, *languages))
        return sum(self._get_probabilities(track).get(language, 0) for language in languages)

    def _sample_speech(self, track: AudioTrack) -> SpeechSample:
        return self._recording.sample_speech(track) if self._recording.is_seekable else SpeechSample(())

    def _detect_language(self, track: AudioTrack) -> dict[str, float]:
        """Return each language's probability, averaged over the voiced time of some segments."""
        by_length = sorted(self._get_sample(track).segments, key=lambda speech: speech.voiced_s)
        if not (segments := by_length[-_DETECTION_SEGMENT_COUNT:]):
            return {}
        detections = self._submit(self._classify_segments(segments)).result()
        total_s = sum(speech.voiced_s for speech in segments)
        weighted = [
            (speech.voiced_s / total_s, detection.probabilities)
            for speech, detection in zip(segments, detections, strict=True)
        ]
        return {
            language: sum(weight * probabilities[language] for weight, probabilities in weighted)
            for language in self._recognizer.capabilities.languages
        }

    def _classify_segments(self, segments: list[SpeechSegment]) -> Job[list[LanguageDetection]]:
        open_segment = self._recognizer.open_segment
        return (yield [open_segment(SegmentOptions()).encode(speech, is_closed=True) for speech in segments])

    def _build_missing_track_error(self, description: str) -> AudioError:
        recording = self._recording
        return AudioError(
            f"{recording.path} has no audio track {description}: "
            f"choose from {format_tracks(recording.tracks)}."
        )
