"""Loads text models onto the engine, and keeps the most recently used ones in memory."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakValueDictionary

from st.engine.hardware import Hardware
from st.engine.model_runner import ModelRunner
from st.models.family import TextModel

MAX_CACHED_MODELS = 6


class LoadedModel(NamedTuple):
    model: TextModel
    runner: ModelRunner


class TextModelLoader:
    """A thread-safe LRU cache of `MAX_CACHED_MODELS` models, which it loads onto `hardware`.

    An evicted model stays loaded, and is found again, for as long as a session refers to it.
    `restorer` is the system's model that restores case and punctuation in the input of the others.
    """

    def __init__(self, hardware: Hardware, restorer: TextModel | None = None) -> None:
        self._hardware = hardware
        self.restorer = LoadedModel(restorer, hardware.load_runner(restorer)) if restorer else None
        self._recent: OrderedDict[str, LoadedModel] = OrderedDict()
        self._live_models: WeakValueDictionary[str, TextModel] = WeakValueDictionary()
        self._live_runners: WeakValueDictionary[str, ModelRunner] = WeakValueDictionary()
        self._lock = threading.Lock()
        self._load_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def get_loaded(self, name: str) -> LoadedModel | None:
        """Return the model `name` if it is in memory, and mark it as the most recently used."""
        with self._lock:
            model, runner = self._live_models.get(name), self._live_runners.get(name)
            if model is None or runner is None:
                return None
            self._mark_used(name, loaded := LoadedModel(model, runner))
            return loaded

    def get_or_load(self, name: str, open_model: Callable[[], TextModel]) -> LoadedModel:
        """Load the model from `open_model` unless `name` is in memory. Concurrent callers share one load."""
        with self._load_locks[name]:
            if loaded := self.get_loaded(name):
                return loaded
            model = open_model()
            loaded = LoadedModel(model, self._hardware.load_runner(model))
            with self._lock:
                self._live_models[name], self._live_runners[name] = loaded
                self._mark_used(name, loaded)
            return loaded

    def _mark_used(self, name: str, loaded: LoadedModel) -> None:
        self._recent[name] = loaded
        self._recent.move_to_end(name)
        if len(self._recent) > MAX_CACHED_MODELS:
            self._recent.popitem(last=False)
