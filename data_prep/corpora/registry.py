"""The registry of corpus layouts, and the detection of a corpus's layout."""

from collections.abc import Iterator

from data_prep.corpora import (
    common_voice,
    covost,
    cvss,
    europarl_st,
    fairseq,
    fleurs,
    kaldi,
    lhotse,
    manifests,
    mboshi,
    must_c,
    parallel_text,
    subtitles,
    table,
    talks,
)
from data_prep.corpora.corpus import Corpus, Layout, warn_once
from st.errors import ConfigError, DataError
from st.utils.registry import Registry

# Detection tries the specific layouts, then those of plug-ins, then the generic layouts, which would accept
# almost any corpus that has a JSONL, CSV, subtitle or text file.
_SPECIFIC_LAYOUTS: dict[str, Layout] = {
    "talks": talks,
    "must-c": must_c,
    "mtedx": must_c,
    "europarl-st": europarl_st,
    "cvss": cvss,
    "covost": covost,
    "fleurs": fleurs,
    "fairseq": fairseq,
    "common-voice": common_voice,
    "kaldi": kaldi,
    "mboshi": mboshi,
}
_GENERIC_LAYOUTS: dict[str, Layout] = {
    "manifest": manifests,
    "lhotse": lhotse,  # after "manifest", because an output directory may contain a Lhotse export
    "table": table,
    "subtitles": subtitles,
    "text": parallel_text,
}

LAYOUTS = Registry[Layout | type[Layout]]("corpus layout", "st.corpora", _SPECIFIC_LAYOUTS | _GENERIC_LAYOUTS)


def load_layout(name: str) -> Layout:
    """Return the layout that `name` selects in `LAYOUTS`. A class is instantiated without arguments.

    Raises ConfigError if `name` is unknown, cannot be imported, or does not implement `Layout`.
    """
    layout = LAYOUTS.load(name)
    for function_name in ("recognises", "read"):
        if not callable(getattr(layout, function_name, None)):
            raise ConfigError(f"The corpus layout {name!r} has no function {function_name}(corpus).")
    try:
        return layout() if isinstance(layout, type) else layout
    except TypeError as error:
        raise ConfigError(f"Cannot instantiate the corpus layout {name!r}: {error}.") from error


def detect_layout(corpus: Corpus) -> Layout:
    """Return the first layout that recognizes `corpus`. Raises DataError if none does."""
    for layout in _load_layouts_in_detection_order():
        if layout.recognises(corpus):
            return layout
    raise DataError(
        f"{corpus.path} has no known layout ({', '.join(LAYOUTS)}): "
        "give a corpus's top directory, or a table."
    )


def _load_layouts_in_detection_order() -> Iterator[Layout]:
    """Yield every layout. A plug-in that fails to load is skipped, so that it cannot block other corpora."""
    yield from _SPECIFIC_LAYOUTS.values()
    for name in filter(LAYOUTS.find_plugin_reference, LAYOUTS):
        try:
            yield load_layout(name)
        except ConfigError as error:
            warn_once("Skipping the corpus layout %r. %s", name, str(error))
    yield from _GENERIC_LAYOUTS.values()
