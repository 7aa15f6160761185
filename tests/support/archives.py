"""A small directory of recordings, for the tests of batch translation."""

from pathlib import Path

from tests.support.recordings import RATE, write_audio

TINY_OPTIONS = ("--model", "tiny", "--device", "cpu", "--source", "en", "--target", "en")


def write_talks(samples):
    """Write parts of `samples` to talks/a.wav, talks/b.mp4 and talks/may/c.flac in the working directory."""
    Path("talks/may").mkdir(parents=True)
    write_audio(Path("talks/a.wav"), samples[: 3 * RATE])
    write_audio(Path("talks/b.mp4"), samples[3 * RATE : 6 * RATE], "aac", 44100, video=True)
    write_audio(Path("talks/may/c.flac"), samples[: 2 * RATE], "flac")


def read_outputs(directory):
    """Return the content of each file under `directory` by its relative path, without the resume index."""
    files = (file.relative_to(directory) for file in Path(directory).rglob("*") if file.is_file())
    return {str(file): (directory / file).read_bytes() for file in files if ".st-receipts" not in file.parts}
