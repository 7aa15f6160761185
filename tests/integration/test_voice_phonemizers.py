"""Voices whose phonemizer needs one of Piper's extras or a model of its own."""

import importlib
import json
import shutil
import sys
from unittest.mock import Mock

import pytest

import st
from st.errors import VoiceError
from st.tts import phonemizers
from st.tts.voices import DEFAULT_VOICES, _fetch_voice


def write_voice(directory, phoneme_type):
    """Give the English voice's weights a Chinese config."""
    model_file = _fetch_voice(DEFAULT_VOICES["en"], fetch=True)
    config = json.loads(model_file.with_suffix(".onnx.json").read_bytes())
    config |= {"language": {"code": "zh_CN"}, "phoneme_type": phoneme_type}
    (directory / "own.onnx").symlink_to(model_file)
    (directory / "own.onnx.json").write_text(json.dumps(config))
    return directory / "own.onnx"


@pytest.mark.parametrize(
    ("phoneme_type", "module", "extra"),
    [("pinyin", "g2pw", "zh"), ("japanese", "pyopenjtalk", "ja"), ("thai", "tltk", "th")],
)
def test_local_voice_names_its_extra(phoneme_type, module, extra, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(VoiceError, match=rf"pip install 'piper-tts\[{extra}\]'"):
        st.Voices([write_voice(tmp_path, phoneme_type)]).get("zh")


def test_pinyin_model_is_stored_in_the_cache(tmp_path, monkeypatch):
    """Piper's own downloader runs, with a local archive and a stub for the g2pW network."""
    voice_file = write_voice(tmp_path, "pinyin")
    (archive_directory := tmp_path / "archive").mkdir()
    (archive_directory / "g2pw.onnx").touch()
    archive = shutil.make_archive(tmp_path / "g2pw", "gztar", archive_directory)
    monkeypatch.setitem(sys.modules, "unicode_rbnf", Mock())
    monkeypatch.setattr(phonemizers, "find_spec", lambda _: True)
    chinese = importlib.import_module("piper_tts.phonemize_chinese")
    monkeypatch.setattr(chinese, "G2PW_URL", f"file://{archive}")
    monkeypatch.setattr(chinese, "G2PWOnnxConverter", converter := Mock())
    monkeypatch.setattr(chinese.ChinesePhonemizer, "phonemize", lambda *_: [["a", "i"]])
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setenv("ST_CACHE", str(tmp_path / "cache"))

    with pytest.raises(VoiceError, match="lacks the pronunciation model"):
        st.Voices([voice_file]).get("zh", fetch=False)
    assert st.Voices([voice_file]).get("zh").say("你好").audio
    assert converter.call_args.kwargs["model_dir"] == tmp_path / "cache/piper/g2pW"
    assert (tmp_path / "cache/piper/g2pW/g2pw.onnx").is_file()
