"""A recognizer that is downloaded and loaded when it is first needed."""

import threading
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

from st.asr.base import LanguagePair, Recognizer, RecognizerSettings
from st.asr.registry import load_single_recognizer
from st.engine.requests import BlockingCall, Job
from st.models.checkpoint import find_checkpoint


@dataclass(eq=False)
class LazyRecognizer:
    """The model `name`, for `pairs`. It is thread-safe. After an error, the next call tries again."""

    name: str
    settings: RecognizerSettings
    pairs: Collection[LanguagePair]
    loaded: Recognizer | None = None
    _is_prepared: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def prepare(self, allow_download: bool = True) -> None:
        """Download and convert the model, so that loading it takes seconds."""
        if not (self.loaded or self._is_prepared):
            self.settings.hardware.prepare_checkpoint(
                find_checkpoint(self.name, allow_download=allow_download)
            )
            self._is_prepared = True

    def load(self, allow_download: bool = True) -> Recognizer:
        with self._lock:
            self.loaded = self.loaded or load_single_recognizer(self.name, self.settings, allow_download)
            return self.loaded

    def load_in_job(self, allow_download: bool = True) -> Job[Recognizer]:
        """Run `load` without blocking a worker thread."""
        return self.loaded or (yield BlockingCall(partial(self.load, allow_download)))
