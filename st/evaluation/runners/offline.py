"""Translates one input offline, in the same way as a file."""

from collections.abc import Callable, Sequence

from st.audio.samples import AudioSource
from st.evaluation.metrics.output import SystemOutput
from st.events import Segment
from st.pipeline.system import MAX_CONCURRENT_FILES, System
from st.text.transcript import Transcript

_TYPICAL_SENTENCE_S = 8


def compute_offline_concurrency(system: System, talk_count: int) -> int:
    """Return how many concurrent inputs fill the batches of `system`. `talk_count` is 0 for sentences."""
    if talk_count:
        return min(talk_count, MAX_CONCURRENT_FILES)
    window = system.file_window
    return round(window.block_s * (window.max_blocks + 1) / _TYPICAL_SENTENCE_S)


def translate_offline(
    system: System,
    audio: AudioSource,
    langs: Sequence[str],
    source: str,
    talk_count: int,
    on_progress: Callable[[float], None] = lambda _: None,
    speak: str | None = None,
) -> tuple[SystemOutput, Sequence[Segment]]:
    """Return the output for `audio`, and its segments if the language `speak` is to be synthesized.

    `langs` is the target, followed by the source if a transcript is required. `talk_count` is the number
    of talks in the test set, or 0 if `audio` is a sentence. `on_progress` receives seconds of audio.
    """
    block_durations_s: list[float] = []

    def record_progress(seconds: float) -> None:
        block_durations_s.append(seconds)
        on_progress(seconds)

    file_count = min(talk_count, MAX_CONCURRENT_FILES) or 1
    segments = list(
        system.segments(
            audio, langs, source, speak=speak, concurrent_file_count=file_count, on_progress=record_progress
        )
    )
    translation, *transcripts = (
        Transcript(lang, tuple(segment for segment in segments if segment.lang == lang)) for lang in langs
    )
    output = SystemOutput(
        translation.text,
        round(1000 * sum(block_durations_s), 4),  # exact to the sample, whatever the block sizes
        cues=translation.build_cues() if talk_count else None,
        transcript=transcripts[0].text if transcripts else None,
    )
    return output, translation.segments if speak else ()
