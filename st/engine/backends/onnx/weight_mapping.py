"""Keeps an export's weights file out of resident memory.

ONNX Runtime repacks each int8 matrix when it creates a session. For a matrix in a subgraph, as all of ours
are, it then never unmaps the original, which doubles the resident memory of a model. So the matrices come
from a mapping of our own, whose pages are dropped while the session is created.
"""

import json
import mmap
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnxruntime

WEIGHTS_FILE = "weights.bin"
MATRICES_FILE = "matrices.json"  # the offset in `WEIGHTS_FILE` and the shape of each int8 matrix, by name

_RELEASE_INTERVAL_S = 0.02


class MappedMatrices:
    """The int8 matrices of the export in `directory`. This object must outlive any session that uses them."""

    def __init__(self, directory: Path) -> None:
        with (directory / WEIGHTS_FILE).open("rb") as file:
            self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._values = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(np.ndarray(shape, np.int8, self._mapping, offset))
            for name, (offset, shape) in json.loads((directory / MATRICES_FILE).read_bytes()).items()
        }

    @contextmanager
    def supply_to(self, options: onnxruntime.SessionOptions) -> Iterator[None]:
        """Add the matrices to `options`. Create the session inside the block."""
        for name, value in self._values.items():
            options.add_initializer(name, value)
        is_done = threading.Event()
        thread = threading.Thread(target=self._release_pages, args=[is_done], daemon=True)
        thread.start()
        try:
            yield
        finally:
            is_done.set()
            thread.join()

    def _release_pages(self, is_done: threading.Event) -> None:
        """Drop the resident pages until `is_done`, and once after. A page that is read again is reloaded."""
        is_last = not hasattr(mmap, "MADV_DONTNEED")  # Windows lacks it
        while not is_last:
            is_last = is_done.wait(_RELEASE_INTERVAL_S)
            self._mapping.madvise(mmap.MADV_DONTNEED)
