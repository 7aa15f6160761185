"""Computes the lag and quality of streams that have been played."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.live.stream import Stream
from benchmarks.talks import compute_chrf, compute_wer
from st.audio.spans import Span
from st.evaluation.metrics.lag import compute_lag_statistics
from st.evaluation.metrics.output import SystemOutput
from st.evaluation.scoring.result import split_talk


@dataclass(frozen=True)
class Score:
    """Lag is LongYAAL, which excludes words emitted after the speech ends. Times are None without words."""

    lag_s: float | None
    worst_lag_s: float | None
    last_word_s: float | None  # after the audio's end, in the slowest stream
    metric: str  # WER for transcripts, chrF by sentence for translations
    quality: float


def score_streams(streams: Sequence[Stream]) -> Score:
    """Score `streams`, which must share their target and either all transcribe or all translate."""
    aligned = list(map(align_to_references, streams))
    if streams[0].source == streams[0].target:
        metric = "WER"
        quality = compute_wer([s.passage.reference for s in streams], [s.text for s in streams])
    else:
        references = [line for stream in streams for line in stream.passage.references]
        metric, quality = "chrF", compute_chrf(references, [s.text for talk in aligned for s in talk])
    overruns_s = [
        times_s[-1] - s.passage.duration_s for s in streams if (times_s := s.compute_word_times_s())
    ]
    lags_s = [compute_lag_s([stream], [talk]) for stream, talk in zip(streams, aligned, strict=True)]
    return Score(
        lag_s=compute_lag_s(streams, aligned),
        worst_lag_s=max((lag for lag in lags_s if lag is not None), default=None),
        last_word_s=round(max(overruns_s), 2) if overruns_s else None,
        metric=metric,
        quality=round(quality, 2),
    )


def align_to_references(stream: Stream) -> list[SystemOutput]:
    """Split the words of `stream`, with their times, into one output for each reference sentence."""
    output = SystemOutput(stream.text, delays_ms=[1000 * time_s for time_s in stream.compute_word_times_s()])
    spans = [Span("", start_s, end_s - start_s) for start_s, end_s in stream.passage.spans_s]
    return list(split_talk(output, spans, stream.passage.references, stream.target))


def compute_lag_s(streams: Sequence[Stream], aligned: Sequence[list[SystemOutput]]) -> float | None:
    """Return the LongYAAL of `streams` from their `aligned` sentences, or None if no word counts."""
    passages = [stream.passage for stream in streams]
    remaining_ms = [1000 * (p.spans_s[-1][1] - start_s) for p in passages for start_s, _ in p.spans_s]
    references = [line for passage in passages for line in passage.references]
    statistics = compute_lag_statistics(
        [s for talk in aligned for s in talk], references, streams[0].target, remaining_ms
    )
    lag_ms = statistics["long_yaal_ms"].compute_score()
    return None if math.isnan(lag_ms) else round(lag_ms / 1000, 2)
