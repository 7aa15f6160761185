"""Speech translation for files and live streams. docs/python.md describes this API."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from st.audio.recording import Recording
    from st.errors import StError
    from st.events import Segment, Skipped, Spoken, Text, Word
    from st.pipeline.system import System, load
    from st.text.transcript import Transcript
    from st.tts.voices import Voices

# This must be set before ONNX Runtime loads, which would otherwise send telemetry over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "Recording",
    "Segment",
    "Skipped",
    "Spoken",
    "StError",
    "System",
    "Text",
    "Transcript",
    "Voices",
    "Word",
    "load",
]

# Imported on first use, so that `st --help` loads no model code.
_MODULES_BY_NAME = {
    "Recording": "st.audio.recording",
    "Segment": "st.events",
    "Skipped": "st.events",
    "Spoken": "st.events",
    "Voices": "st.tts.voices",
    "StError": "st.errors",
    "System": "st.pipeline.system",
    "Text": "st.events",
    "Transcript": "st.text.transcript",
    "Word": "st.events",
    "load": "st.pipeline.system",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'st' has no attribute {name!r}")
    return getattr(import_module(_MODULES_BY_NAME[name]), name)
