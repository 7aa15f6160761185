"""Writes loss curves and attention plots for TensorBoard."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch import Tensor
from torch.utils.tensorboard import summary

_STEPS_PER_EPOCH = 1000  # the unit of TensorBoard's x-axis
_PIXELS_PER_CELL = 4  # the side of one attention weight in a plot


class TensorBoardWriter:
    """Appends events to a new file in `directory`. Each `epoch` counts finished epochs, with fractions.

    TensorBoard discards the events that an interrupted run wrote after `resume_epoch`.

    PyTorch's `SummaryWriter` is not used, because it writes on a background thread, which prints a traceback
    when the disk is full. Here the `OSError` reaches the caller.
    """

    def __init__(self, directory: Path, resume_epoch: float) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._path = directory / f"events.out.tfevents.{int(time.time()):010}.{os.getpid()}"
        purge_step = _convert_to_step(resume_epoch) + 1
        self._write_event(purge_step, file_version="brain.Event:2")
        self._write_event(purge_step, session_log=SessionLog(status=SessionLog.START))

    def add_scalars(self, scalars: Mapping[str, float], epoch: float) -> None:
        for name, value in scalars.items():
            self._write_event(_convert_to_step(epoch), summary=summary.scalar(name, value))

    def add_attention_plots(self, layer_weights: Sequence[Tensor], epoch: float) -> None:
        """Plot the first example of each layer's weights, of shape [batch, heads, tokens, source_length].

        Each head gets one tile, with a row for each token and a column for each source position.
        """
        for layer, weights in enumerate(layer_weights, 1):
            heads = weights[0].float().cpu()  # [heads, tokens, source_length]
            tiles = torch.nn.functional.pad(heads / heads.amax(2, keepdim=True), (0, 1), value=0.5)
            image = torch.cat(tiles.unbind(), 1)  # [tokens, heads * (source_length + 1)]
            image = image.repeat_interleave(_PIXELS_PER_CELL, 0).repeat_interleave(_PIXELS_PER_CELL, 1)
            plot = summary.image(f"attention/layer {layer}", image, dataformats="HW")
            self._write_event(_convert_to_step(epoch), summary=plot)

    def _write_event(self, step: int, **fields: Any) -> None:
        with self._path.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), step=step, **fields).SerializeToString())


def _convert_to_step(epoch: float) -> int:
    return round(_STEPS_PER_EPOCH * epoch)
