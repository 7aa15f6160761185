"""Transcribes or translates a file into English with faster-whisper in int8."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from faster_whisper import BatchedInferencePipeline, WhisperModel, decode_audio

WINDOW_SAMPLES = 30 * 16_000  # Whisper's input length
PAUSE_SAMPLES = 3200  # 0.2 s


def load_function(
    model_directory: str, source: str, beam: int, *, workers: int, threads: int, batch: int, timestamps: bool
) -> Callable[[str], str]:
    """Return a function from a file's path to its English text.

    A `batch` of 0 selects the sequential pipeline. Each of the `workers` processes one part of the file.
    """
    model = WhisperModel(
        model_directory, "cpu", compute_type="int8", cpu_threads=threads, num_workers=workers
    )
    options = {
        "language": source,
        "task": "transcribe" if source == "en" else "translate",
        "beam_size": beam,
        "without_timestamps": not timestamps,
        # Retries at higher temperatures and prompts of earlier text only cost time.
        "temperature": 0,
        "condition_on_previous_text": False,
    }

    def translate_part(samples: np.ndarray) -> str:
        if batch:
            pipeline, needs_vad = BatchedInferencePipeline(model), len(samples) >= WINDOW_SAMPLES
            segments, _ = pipeline.transcribe(samples, batch_size=batch, vad_filter=needs_vad, **options)
        else:
            segments, _ = model.transcribe(samples, **options)
        return "".join(segment.text for segment in segments)

    def translate(file: str) -> str:
        with ThreadPoolExecutor(workers) as pool:
            return " ".join(pool.map(translate_part, split_at_pauses(decode_audio(file), workers)))

    return translate


def split_at_pauses(samples: np.ndarray, part_count: int) -> list[np.ndarray]:
    """Split `samples` into `part_count` similar parts, at the quietest point after each even boundary."""
    part_size, cuts = len(samples) // part_count, []
    window_count = max(1, min(part_size, WINDOW_SAMPLES // 4) // PAUSE_SAMPLES)
    for start in range(part_size, part_size * part_count, part_size):
        loudness = (
            np.abs(samples[start : start + window_count * PAUSE_SAMPLES]).reshape(window_count, -1).sum(1)
        )
        cuts.append(start + loudness.argmin() * PAUSE_SAMPLES + PAUSE_SAMPLES // 2)
    return np.split(samples, cuts)
