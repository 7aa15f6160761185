"""Provides each recording as a 16 kHz mono WAV file, which any toolkit reads without a shell command."""

import wave
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from data_prep.utils.output_directory import OutputDirectory
from data_prep.utils.paths import compute_file_id, get_file_signature
from data_prep.utils.task_runner import TaskRunner
from st.audio.samples import SAMPLE_RATE, encode_pcm
from st.audio.spans import Span
from st.errors import AudioError
from st.manifest import Row
from st.utils.atomic_write import write_atomically
from st.utils.stage_cache import ExpectedFile

_WAV_FORMAT = (1, 2, SAMPLE_RATE)  # channels, bytes per sample, sample rate
_BLOCK_S = 60


class WavFile(NamedTuple):
    id: str
    path: str
    sample_count: int

    @property
    def duration_s(self) -> float:
        return self.sample_count / SAMPLE_RATE


class Utterance(NamedTuple):
    """A row, with its time range in a WAV file."""

    row: Row
    wav_file: WavFile
    start_s: float
    duration_s: float


def prepare_wav_files(
    recordings: Iterable[Span], output: OutputDirectory, runner: TaskRunner
) -> dict[Span, WavFile]:
    """Return a WAV file for each readable one of `recordings`, converting other formats into wav/.

    A converted file is named by its inputs and written atomically, so it needs no stage record.
    """
    paths, conversions = {}, []
    for span in dict.fromkeys(recordings):
        is_plain_wav = span == Span(span.path) and span.path.endswith(".wav") and span.path.isprintable()
        if is_plain_wav and _count_samples(span.path):
            paths[span] = span.path
        else:
            path = output.claim_file(f"wav/{compute_file_id(span, get_file_signature(span.path))}.wav")
            paths[span] = str(path)
            if not ExpectedFile(path).is_intact():
                conversions.append((span, path))
    runner.run_tasks("Writing WAV files", _convert_recording, conversions)
    return {
        span: WavFile(f"rec-{compute_file_id(span)[:16]}", path, sample_count)
        for span, path in paths.items()
        if (sample_count := _count_samples(path))
    }


def build_utterances(rows: Iterable[Row], wav_files: Mapping[Span, WavFile]) -> Iterator[Utterance]:
    """Yield each of `rows` that starts within its recording in `wav_files`, clipped to that file's end."""
    for row in rows:
        if not row.audio:
            continue
        wav_file, start_s = wav_files.get(row.audio.whole_recording), row.audio.start_s
        if wav_file and start_s < wav_file.duration_s:
            remaining_s = round(wav_file.duration_s - start_s, 7)
            yield Utterance(row, wav_file, start_s, min(row.audio.duration_s or remaining_s, remaining_s))


def _count_samples(path: str) -> int:
    """Return the sample count of `path`, or 0 if it is truncated or is not in `_WAV_FORMAT`."""
    with suppress(OSError, EOFError, RuntimeError, wave.Error), wave.open(path) as file:
        if file.getparams()[:3] == _WAV_FORMAT and 2 * file.getnframes() < Path(path).stat().st_size:
            return file.getnframes()
    return 0


def _convert_recording(span: Span, path: Path) -> None:
    """Write the recording `span` to `path`. A damaged one keeps its decodable part, which rows may use."""
    with write_atomically(path) as file, wave.open(file, "wb") as writer, suppress(AudioError):
        writer.setparams((*_WAV_FORMAT, 0, "NONE", ""))
        for block in span.open_recording().blocks(_BLOCK_S):
            writer.writeframes(encode_pcm(block))
