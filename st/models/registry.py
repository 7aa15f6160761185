"""Opens a checkpoint with the model family that its config.json names."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from st.errors import ModelError, Setting, StError
from st.models.canary import Canary
from st.models.checkpoint import Checkpoint
from st.models.family import ENSEMBLE_MODEL_TYPE, Model
from st.models.m2m100 import M2M100
from st.models.marian import Marian
from st.models.native import open_native_model
from st.models.t5 import T5
from st.models.transducer import Transducer
from st.models.whisper import Whisper

_MAX_CAUSE_LENGTH = 160


def _open_ensemble(checkpoint: Checkpoint) -> Model:
    return open_model(checkpoint.list_parts()[0]).bind_to_ensemble(checkpoint)


# Both are keyed by the `model_type` in config.json. The first has the published speech models.
SPEECH_FAMILIES: dict[str, Callable[[Checkpoint], Model]] = {
    "whisper": Whisper,
    "parakeet_tdt": Transducer,
    "parakeet_rnnt": Transducer,
    "nemotron_asr_streaming": Transducer,
    "nemotron3_5_asr": Transducer,
    "canary": Canary,
}
FAMILIES = SPEECH_FAMILIES | {
    "t5": T5,
    "marian": Marian,
    "m2m_100": M2M100,
    "st": open_native_model,
    ENSEMBLE_MODEL_TYPE: _open_ensemble,
}


def open_model(checkpoint: Checkpoint) -> Model:
    """Read the config and the tokenizer of `checkpoint`, but not its weights.

    Raise `ModelError` if its family is not supported or its files are invalid.
    """
    with wrap_load_errors(checkpoint):
        model_type = checkpoint.config["model_type"]
        if model_type not in FAMILIES:
            raise ModelError(
                t"{checkpoint.name} is a {model_type} model: use Whisper, Parakeet (TDT or RNN-T), Canary or "
                t"Nemotron ASR for {Setting('model')}, and T5, Marian, M2M100 or NLLB for {Setting('mt')}."
            )
        return FAMILIES[model_type](checkpoint)


@contextmanager
def wrap_load_errors(checkpoint: Checkpoint) -> Iterator[None]:
    """Convert any exception in the block to a `ModelError` about the files of `checkpoint`.

    The parser of each file format raises its own exception types. An `StError` passes unchanged.
    """
    try:
        yield
    except StError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:_MAX_CAUSE_LENGTH]}"
        raise ModelError(
            f"The files in {checkpoint.directory} are damaged or incomplete ({cause}): "
            "download or save the model again."
        ) from error
