"""Finds the translator for a name in the `mt` setting: a plug-in, a chat endpoint's URL or a checkpoint."""

import os
import re

from st.mt.base import Translator, TranslatorSettings
from st.mt.setting import is_url
from st.utils.plugins import load_subclass
from st.utils.registry import Registry

# The form of a name selects a built-in class. The built-in keys are not names for `mt`.
TRANSLATORS = Registry[type[Translator]](
    "translator",
    "st.translators",
    {
        "seq2seq": "st.mt.seq2seq_translator:Seq2SeqTranslator",
        "chat": "st.mt.chat.translator:ChatTranslator",
    },
)

_CREDENTIALS = re.compile(r"(?<=//)[^/]*@|\?.*")  # the parts of a URL that may hold a key


def find_translator_plugin(name: str) -> str | None:
    """Return the `package.module:Class` that `name` selects, or None if a built-in class serves it."""
    return None if os.path.isdir(name) else TRANSLATORS.find_plugin_reference(name)  # noqa: PTH112


def is_checkpoint_name(name: str) -> bool:
    """Return whether `name` is a directory or a hub name, whose files can be hashed and copied."""
    return not (is_url(name) or find_translator_plugin(name))


def redact_translator_name(name: str) -> str:
    """Return `name` without any credentials, so that it can be stored with results."""
    return _CREDENTIALS.sub("", name) if is_url(name) else name


def create_translator(name: str, settings: TranslatorSettings) -> Translator:
    """Create the translator `name`. A `package.module:Class` must have been allowed with `allow_import`."""
    key = name if find_translator_plugin(name) else "chat" if is_url(name) else "seq2seq"
    return load_subclass(TRANSLATORS, key, Translator).create(name, settings)  # type: ignore[type-abstract]
