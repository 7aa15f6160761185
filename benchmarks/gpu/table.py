"""Times st and transformers at each stream count."""

import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from benchmarks.gpu.runners import StRunner, TransformersRunner
from benchmarks.gpu.workload import SIZES, TOKENS_PER_S, UPDATE_S, WORKLOADS, Update, create_random_whisper
from benchmarks.machine import describe_versions
from benchmarks.markdown import print_header, print_row
from benchmarks.timing import time_calls

STREAM_COUNTS = (1, 16, 64, 128, 256)
REPEAT_COUNT = 2  # the faster is used: the first may capture graphs, if the cache grew during the warm-up


def measure_speed(
    runner: Callable[[list[Update], int], int], updates: list[Update], stream_count: int
) -> float | None:
    """Return the speed of `runner` as a multiple of real time, or None if the device runs out of memory."""
    try:
        result = time_calls(partial(runner, updates), [stream_count] * REPEAT_COUNT, stream_count)
    except torch.OutOfMemoryError:
        return None
    finally:
        torch.cuda.empty_cache()
    return result.outputs[0] / TOKENS_PER_S / min(result.times_s)


def run_benchmark(options: Namespace) -> None:
    device = options.gpu_device
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU. To try the code without one: --gpu-device cpu --gpu-size tiny.")
    with tempfile.TemporaryDirectory() as model_directory:
        transformers_runner = TransformersRunner(
            create_random_whisper(SIZES[options.gpu_size], device, Path(model_directory))
        )
        st_runner = StRunner(Path(model_directory), device)
    label = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    print(
        f"Times real time: {options.gpu_size} on {label}, with {describe_versions('transformers')}.",
        f"Live streams are updated every {UPDATE_S} s, and keep up if the figure is above their number.",
        "Voice detection, policies and sockets are left out.\n",
    )
    print_header("Work", "Streams", "st", "transformers", "Ratio")
    for label, build_updates in WORKLOADS.items():
        for stream_count in options.streams or STREAM_COUNTS:
            speeds = [
                measure_speed(runner, build_updates(), stream_count)
                for runner in (st_runner, transformers_runner)
            ]
            ratio = f"{speeds[0] / speeds[1]:.1f}" if speeds[0] and speeds[1] else ""
            print_row(
                label,
                stream_count,
                *(f"{speed:.1f}x" if speed else "out of memory" for speed in speeds),
                ratio,
            )
