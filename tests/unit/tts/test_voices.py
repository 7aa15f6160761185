"""The default voices."""

import sys

import pytest

import st
from st.errors import VoiceError
from st.tts.voices import DEFAULT_VOICES


def test_default_chinese_voice_names_its_extra_before_any_download(monkeypatch):
    monkeypatch.setitem(sys.modules, "g2pw", None)
    assert not st.Voices().has_voice("zh")
    with pytest.raises(VoiceError, match=r"pip install 'piper-tts\[zh\]'"):
        st.Voices().get("zh", fetch=False)


def test_voices_with_restricted_datasets_are_no_defaults():
    speakers = {name.split("-")[1] for name in DEFAULT_VOICES.values()}
    assert not speakers & {"huayan", "kareem", "lanfrica", "marylux", "natia"}
