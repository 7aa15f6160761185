"""Runs a recording through a session, and overlaps the reading, encoding and decoding of its blocks."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass

from st.audio.samples import NO_SAMPLES, SAMPLE_RATE, AudioSource, Samples
from st.engine.hardware import Hardware
from st.engine.scheduler import Scheduler
from st.errors import StError
from st.events import Event
from st.pipeline.session import Session
from st.pipeline.utterance import Utterance

_BLOCK_S_PER_WORKER, _MAX_BLOCK_S = 30, 120  # at least one segment for each worker thread to encode
_MAX_BLOCKS = 5  # more segments would make the decoder's batches little faster
_CPU_BYTES_PER_WORKER, _GPU_BYTES = 300e6, 8e9  # the memory budget for the encodings of one recording


@dataclass(frozen=True)
class FileWindow:
    """How much of a recording is in the engine: one block in the encoder, and `max_blocks` in the decoder."""

    block_s: float
    max_blocks: int

    @classmethod
    def fit_to_memory(cls, hardware: Hardware, encoding_bytes_per_s: float) -> FileWindow:
        """Return the largest window whose encodings fit the memory budget of `hardware`."""
        if hardware.device == "cuda":
            block_s, budget_bytes = _MAX_BLOCK_S, _GPU_BYTES
        else:
            block_s = min(_BLOCK_S_PER_WORKER * hardware.worker_threads, _MAX_BLOCK_S)
            budget_bytes = _CPU_BYTES_PER_WORKER * hardware.worker_threads
        block_count = int(budget_bytes / max(1, block_s * encoding_bytes_per_s))
        return cls(block_s, min(max(1, block_count - 1), _MAX_BLOCKS))


def process_recording(
    scheduler: Scheduler,
    session: Session,
    recording: AudioSource,
    window: FileWindow,
    on_progress: Callable[[float], None],
) -> Iterator[Event]:
    """Yield the events of `recording` in order. `on_progress` gets the seconds of each finished block.

    An error in reading or encoding is raised after the events of all the audio before it.
    """
    errors: list[BaseException] = []
    decoding: deque[tuple[Future[list[Utterance]], int]] = deque()  # with each block's sample count

    def read_blocks() -> Iterator[Samples]:
        try:
            yield from recording.blocks(window.block_s)
        except StError as error:
            errors.append(error)
        yield NO_SAMPLES

    def collect_events(max_unfinished: int) -> Iterator[Event]:
        while len(decoding) > max_unfinished or (decoding and decoding[0][0].done()):
            future, sample_count = decoding.popleft()
            events = session.build_events(future.result())
            on_progress(sample_count / SAMPLE_RATE)
            yield from events

    blocks = read_blocks()
    block: Samples | None = next(blocks)
    while block is not None:
        sample_count = len(block)
        is_last = sample_count < round(window.block_s * SAMPLE_RATE)
        encoding = scheduler.submit(session.encode_segments(block, flush=is_last))
        block = next(blocks, None)
        if error := encoding.exception():
            errors.insert(0, error)
            break
        decoding.append((scheduler.submit(session.decode_segments(encoding.result())), sample_count))
        yield from collect_events(window.max_blocks)
    yield from collect_events(max_unfinished=0)
    while not session.is_drained:
        yield from scheduler.submit(session.drain_translations()).result()
        on_progress(0)  # the callback may raise to cancel
    if errors:
        raise errors[0]
