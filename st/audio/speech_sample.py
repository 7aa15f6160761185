"""Samples the speech on an audio track, so that tracks can be compared."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from st.audio.samples import Samples
from st.audio.segmenter import UTTERANCE_PAUSES, Segmenter, SpeechSegment
from st.audio.tracks import AudioTrack
from st.audio.vad import VoiceDetector

SAMPLE_S = 30  # of voiced audio, after which a track is not decoded further
_MIN_PEAK_PROBABILITY = 0.9  # of the voice detector; music and noise seldom reach it
_MIN_SPEECH_RATIO = 0.25  # of the best track's score, so that a few stray words do not qualify a track


@dataclass(frozen=True)
class SpeechSample:
    """The first speech segments of a track."""

    segments: tuple[SpeechSegment, ...]

    @property
    def voiced_s(self) -> float:
        return sum(speech.voiced_s for speech in self.segments)


def sample_speech(blocks: Iterable[Samples]) -> SpeechSample:
    """Return the first `SAMPLE_S` seconds of speech in `blocks`, or all of it if there is less."""
    segmenter, segments = Segmenter(VoiceDetector(), UTTERANCE_PAUSES), list[SpeechSegment]()

    def add_segments(candidates: Iterable[SpeechSegment]) -> SpeechSample:
        """Keep the `candidates` that are clearly speech, and return the sample so far."""
        segments.extend(speech for speech in candidates if speech.peak_probability >= _MIN_PEAK_PROBABILITY)
        return SpeechSample(tuple(segments))

    for block in blocks:
        if add_segments(segmenter.push(block) if block.any() else segmenter.flush()).voiced_s >= SAMPLE_S:
            break
    return add_segments(segmenter.flush())


def find_speech_track(
    tracks: Sequence[AudioTrack], get_speech_s: Callable[[AudioTrack], float]
) -> AudioTrack | None:
    """Return the first of `tracks` with at least a quarter of the best one's speech, or None if none has any.

    `get_speech_s` returns the seconds of speech in a track's sample. It is not called for the tracks after
    one that qualifies regardless of their content.
    """
    speech_s: dict[AudioTrack, float] = {}
    for track in tracks:
        speech_s[track] = get_speech_s(track)
        if speech_s[track] >= _MIN_SPEECH_RATIO * SAMPLE_S:
            break
    minimum_s = _MIN_SPEECH_RATIO * min(max(speech_s.values(), default=0), SAMPLE_S)
    return next((track for track, seconds in speech_s.items() if seconds and seconds >= minimum_s), None)
