"""Finds the recognizer for the `model` setting: a plug-in by name, or the class that runs a checkpoint."""

import os

import st.asr.offline  # noqa: F401 (only plug-ins use it, and the code hash follows imports)
from st.asr.base import Recognizer, RecognizerSettings
from st.errors import ModelError
from st.models.family import SpeechModel
from st.models.roles import open_model_as
from st.utils.plugins import load_subclass
from st.utils.registry import Registry

# A checkpoint goes to the first class whose `from_model` accepts it. The built-in keys are not model names.
RECOGNIZERS = Registry[type[Recognizer]](
    "recognizer",
    "st.recognizers",
    {
        "whisper": "st.asr.whisper:WhisperRecognizer",
        "transducer": "st.asr.transducer:TransducerRecognizer",
        "fastconformer-decoder": "st.asr.canary:CanaryRecognizer",
        "trained": "st.asr.trained:TrainedRecognizer",
        "multi-decoder": "st.asr.multi_decoder:MultiDecoderRecognizer",
    },
)


def find_recognizer_plugin(name: str) -> str | None:
    """Return the `package.module:Class` that `name` selects, or None if it names a checkpoint."""
    return None if os.path.isdir(name) else RECOGNIZERS.find_plugin_reference(name)  # noqa: PTH112


def load_single_recognizer(
    name: str, settings: RecognizerSettings, allow_download: bool = True
) -> Recognizer:
    """Load `name`: a short name, a hub name, a directory, an entry point or an allowed reference."""
    if find_recognizer_plugin(name):
        return load_subclass(RECOGNIZERS, name, Recognizer).create(settings)  # type: ignore[type-abstract]
    model = open_model_as(SpeechModel, name, "model", allow_download)  # type: ignore[type-abstract]
    for recognizer_class in RECOGNIZERS.values():
        if recognizer := recognizer_class.from_model(model, settings):
            return recognizer
    raise ModelError(f"No recognizer can run {name}.")
