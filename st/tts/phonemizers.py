"""The optional packages and models that Piper needs to convert some languages' text to phonemes."""

from importlib.util import find_spec
from pathlib import Path

from st.errors import Setting, VoiceError
from st.models.download_errors import explain_download_error
from st.utils.cache_directory import get_cache_directory

PINYIN = "pinyin"

# By a voice's `phoneme_type`: the extra of piper-tts, and the modules that it provides.
_PIPER_EXTRAS = {
    PINYIN: ("zh", ("g2pw", "sentence_stream", "transformers", "unicode_rbnf")),
    "japanese": ("ja", ("pyopenjtalk",)),
    "thai": ("th", ("tltk", "unicode_rbnf")),
}


def get_download_directory() -> Path:
    """Return where Piper stores phonemizer models. Its own default is the working directory."""
    return get_cache_directory() / "piper"


def has_phonemizer(phoneme_type: str) -> bool:
    """Return whether the modules that a voice with `phoneme_type` needs are installed."""
    return phoneme_type not in _PIPER_EXTRAS or all(map(find_spec, _PIPER_EXTRAS[phoneme_type][1]))


def require_phonemizer(phoneme_type: str, voice_name: str) -> None:
    """Raise `VoiceError`, which names the extra to install, unless `has_phonemizer` is true."""
    if not has_phonemizer(phoneme_type):
        extra = _PIPER_EXTRAS[phoneme_type][0]
        raise VoiceError(
            f"The voice {voice_name} needs Piper's {extra} extra: "
            f"run `pip install 'piper-tts[{extra}]'` where st is installed."
        )


def download_pinyin_model(voice_name: str, fetch: bool) -> None:
    """Put the g2pW model in the cache. Without `fetch`, raise `VoiceError` if it is not there already."""
    from huggingface_hub import constants
    from piper_tts.phonemize_chinese import download_model

    model_directory = get_download_directory() / "g2pW"
    if (model_directory / "g2pw.onnx").is_file():
        return
    requirement = f"The voice {voice_name} needs the g2pW pronunciation model in {model_directory}"
    if not fetch:
        raise VoiceError(
            t"The server lacks the pronunciation model of {voice_name}: "
            t"its operator can add it with {Setting('languages')}."
        )
    if constants.HF_HUB_OFFLINE:  # Piper downloads with urllib, which ignores this variable
        raise VoiceError(f"{requirement}: unset HF_HUB_OFFLINE for the first download.")
    try:
        download_model(model_directory)
    except Exception as error:  # from urllib, tarfile or the file system
        reason = explain_download_error(error).reason
        raise VoiceError(f"{requirement}, and its download failed ({reason}): try again.") from error
