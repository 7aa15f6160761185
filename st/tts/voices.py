"""Finds and loads the Piper voice for a language, from a local file or from the Hugging Face hub."""

import json
import os
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from pathlib import Path

from st.errors import Setting, VoiceError
from st.languages import (
    ORIGINAL,
    format_languages,
    get_base_language,
    get_language_name,
    parse_language_tag,
    parse_target_language,
)
from st.models import hub
from st.tts.phonemizers import PINYIN, has_phonemizer, require_phonemizer
from st.tts.piper import Piper
from st.utils.extras import has_extra, require_extra

VOICES_REPOSITORY = "rhasspy/piper-voices"
_VOICE_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
# The dataset of each is in the public domain or under CC0, CC BY or CC BY-SA: see docs/speech.md.
_DEFAULT_NAMES = """ar_JO-clartts-medium ca_ES-upc_ona-medium cs_CZ-jirka-medium cy_GB-bu_tts-medium
da_DK-talesyntese-medium de_DE-thorsten-medium el_GR-rapunzelina-medium en_US-ljspeech-medium
es_ES-davefx-medium fa_IR-amir-medium fi_FI-harri-medium fr_FR-siwis-medium hu_HU-anna-medium is_IS-bui-medium
it_IT-paola-medium kk_KZ-issai-high lv_LV-aivars-medium ne_NP-google-medium nl_BE-nathalie-medium
no_NO-talesyntese-medium pl_PL-gosia-medium pt_BR-faber-medium ro_RO-mihai-medium ru_RU-dmitri-medium
sk_SK-lili-medium sl_SI-artur-medium sv_SE-nst-medium vi_VN-vais1000-medium zh_CN-chaowen-medium""".split()
DEFAULT_VOICES = {name.partition("_")[0]: name for name in _DEFAULT_NAMES}
# Known in advance, so that a missing phonemizer is reported before the voice is downloaded.
_PHONEME_TYPES: dict[str | Path, str] = {DEFAULT_VOICES["zh"]: PINYIN}


class Voices:
    """The voice for each language: those in `chosen`, and otherwise `DEFAULT_VOICES`.

    Each of `chosen` is a voice's name on the hub, its .onnx file, or a directory of such files.
    """

    def __init__(self, chosen: Iterable[str | os.PathLike[str]] = ()) -> None:
        choices = [chosen] if isinstance(chosen, str | os.PathLike) else chosen
        voices_by_choice = {choice: _resolve_choice(choice) for choice in choices}
        self.chosen = {lang: voice for voices in voices_by_choice.values() for lang, voice in voices.items()}
        for choice, voices in voices_by_choice.items():
            if voices.items().isdisjoint(self.chosen.items()):
                raise VoiceError(
                    t"{Setting('voices', choice)} would be unused, as a later {Setting('voices')} also "
                    t"speaks {format_languages(voices)}: give one voice per language."
                )
        self._locations: dict[str, str | Path] = {**DEFAULT_VOICES, **self.chosen}
        self._loaded: dict[str, Piper] = {}
        self._load_locks = {lang: threading.Lock() for lang in self._locations}

    def has_voice(self, lang: str) -> bool:
        """Return whether `lang` has a voice whose packages are installed. It may still need a download."""
        lang = get_base_language(lang)
        return (
            lang in self._locations and has_extra("speech") and has_phonemizer(self._get_phoneme_type(lang))
        )

    def get(self, lang: str, fetch: bool = True) -> Piper:
        """Return the voice for `lang`, which is loaded on first use. Raise `VoiceError` if there is none.

        If `fetch` is false, nothing is downloaded, so the voice must be cached already.
        """
        require_extra("speech", VoiceError)
        target = parse_target_language(lang)
        if (lang := get_base_language(target)) == ORIGINAL:
            raise VoiceError("A voice speaks one language: name it as the target.")
        if lang not in self._locations:
            raise VoiceError(
                t"There is no voice for {get_language_name(lang)}: give {Setting('voices')} a Piper voice "
                t"for it, or choose from {format_languages(self._locations)}."
            )
        with self._load_locks[lang]:
            if lang not in self._loaded:
                location = self._locations[lang]
                require_phonemizer(self._get_phoneme_type(lang), str(location))
                file = location if isinstance(location, Path) else _fetch_voice(location, fetch)
                self._loaded[lang] = Piper(lang, file, fetch)
        if target == lang:
            return self._loaded[lang]
        voice = copy(self._loaded[lang])  # shares the model, but matches the events of `target`
        voice.lang = target
        return voice

    def _get_phoneme_type(self, lang: str) -> str:
        return _PHONEME_TYPES.get(self._locations[lang], "espeak")


def list_cached_voices() -> dict[str, list[Path]]:
    """Return the files of each voice in the hub cache, by its name."""
    model_files = hub.get_repository_directory(VOICES_REPOSITORY).glob("snapshots/**/*.onnx")
    return {model_file.stem: _get_voice_files(model_file) for model_file in sorted(model_files)}


def _get_voice_files(model_file: Path) -> list[Path]:
    """Return `model_file` and the configuration file that belongs to it."""
    return [model_file, Path(f"{model_file}.json")]


def _resolve_choice(choice: str | os.PathLike[str]) -> dict[str, str | Path]:
    """Return the model file or the hub name of each voice that `choice` selects, by language."""
    path = Path(choice).expanduser()
    if path.is_file():
        return {_read_voice_language(path): path}
    if files := sorted(path.rglob("*.onnx"), reverse=True):
        return {_read_voice_language(file): file for file in files}
    if match := _VOICE_NAME.fullmatch(str(choice)):
        return {parse_language_tag(match[2]) or match[2]: match[0]}
    raise VoiceError(
        t"{choice} is no voice: give {Setting('voices')} an .onnx file, a directory, "
        t"or a name like de_DE-thorsten-medium."
    )


def _read_voice_language(file: Path) -> str:
    """Return the language code in the configuration of the model `file`, or raise `VoiceError`."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        config = json.loads(Path(f"{file}.json").read_bytes())
        tag = config["language"]["code"] if "language" in config else config["espeak"]["voice"]
        if lang := parse_language_tag(re.split("[-_]", tag)[0]):
            return lang
    raise VoiceError(
        f"{file} is no Piper voice: it needs {file.name}.json beside it, which names its language."
    )


def _fetch_voice(name: str, fetch: bool) -> Path:
    """Return the cached model file of the hub voice `name`. Download it if needed and `fetch` is true."""
    path = _VOICE_NAME.sub(r"\2/\1/\3/\4/\g<0>.onnx", name)
    # Search every snapshot: a download moves the cache to the newest revision, which lacks earlier voices.
    for model_file in sorted(hub.get_repository_directory(VOICES_REPOSITORY).glob(f"snapshots/*/{path}")):
        if all(map(hub.is_intact, _get_voice_files(model_file))):
            return model_file
    if not fetch:
        raise VoiceError(
            t"The server lacks the voice {name}: its operator can add it with {Setting('languages')}."
        )
    try:
        model_file, _ = (hub.download_file(VOICES_REPOSITORY, file) for file in (path, f"{path}.json"))
    except hub.WriteError as error:
        raise VoiceError(t"{error}") from error
    except hub.FetchError as error:
        raise VoiceError(
            t"The voice {name} could not be fetched from the Hugging Face hub ({error.reason}): "
            t"{error.advice}, or give {Setting('voices')} another voice or a directory."
        ) from error
    return model_file
