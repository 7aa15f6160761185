"""The tables that `st languages` and `st models` print."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from rich.filesize import decimal

from st.asr import defaults as recognizers
from st.errors import PairError
from st.installation.inventory import list_downloaded_models
from st.languages import COMMON_LANGUAGES, WHISPER_LANGUAGES, get_language_name, parse_language
from st.models.checkpoint import resolve_hub_name
from st.models.hub import get_hub_cache_directory
from st.mt.defaults import (
    PIVOT_LANGUAGE,
    T5_MODEL,
    T5_TARGETS,
    select_default_translator,
)
from st.mt.published_scores import M2M100_MODEL
from st.tts.voices import DEFAULT_VOICES
from st.utils.cache_directory import get_cache_directory


def print_languages(source: str | None) -> None:
    """Print what each language supports, and with `source`, the model that translates from it."""
    rows = [
        [
            code,
            get_language_name(code),
            _format_boolean(code in WHISPER_LANGUAGES),
            _format_boolean(_describe_default_route("en", code) != "-"),
        ]
        for code in sorted(COMMON_LANGUAGES)
    ]
    headings = ["Code", "Language", "Recognized", "Translated", "Voice"]
    rows = [[*row, DEFAULT_VOICES.get(row[0], "-")] for row in rows]
    if source:
        source = parse_language(source)
        if source not in WHISPER_LANGUAGES:
            name = get_language_name(source)
            raise PairError(f"Whisper does not recognize {name}: choose from `st languages`.")
        headings.append(f"From {get_language_name(source)}")
        rows = [[*row, _describe_default_route(source, row[0])] for row in rows]
    _print_table(headings, rows)


def print_models() -> None:
    """Print the default and the downloaded models, with their sizes."""
    defaults = _list_default_models()
    rows = {name: [option, name, "not fetched", "-", purpose] for name, (option, purpose) in defaults.items()}
    for model in list_downloaded_models():
        export = model.export_directory
        export_size = _format_total_size(export.iterdir()) if export and export.is_dir() else "-"
        purpose = defaults[model.name][1] if model.name in defaults else ""
        rows[model.name] = [
            f"--{model.setting}",
            model.name,
            _format_total_size(model.files),
            export_size,
            purpose,
        ]
    _print_table(["Option", "Name", "Size", "int8 copy", "Default for"], sorted(rows.values()))
    print(f"\nModels are in {get_hub_cache_directory()}.")
    cache_size = _format_total_size(get_cache_directory().rglob("*"))
    print(f"int8 copies are in {get_cache_directory()}: {cache_size} in all.")
    print("`st languages --source LANG` names each pair's translator, and each language's voice.")


def _list_default_models() -> dict[str, tuple[str, str]]:
    """Return the option and the purpose of each main default model, by its name."""
    return {
        resolve_hub_name(recognizers.DEFAULT_TRANSCRIBERS["cpu"]): ("--model", "European languages on a CPU"),
        resolve_hub_name(recognizers.DEFAULT_WHISPERS["cpu"]): (
            "--model",
            "other languages, and into English, on a CPU",
        ),
        resolve_hub_name(recognizers.LANGUAGE_DETECTOR): ("--model", "language detection on a CPU"),
        resolve_hub_name(recognizers.DEFAULT_WHISPERS["cuda"]): ("--model", "CUDA"),
        resolve_hub_name(recognizers.DIRECT_FROM_ENGLISH): ("--model", "--system direct from English"),
        T5_MODEL: ("--mt", f"en→{','.join(T5_TARGETS)}"),
        M2M100_MODEL: ("--mt", "pairs with no better Opus-MT model"),
        DEFAULT_VOICES["en"]: ("--voice", "en"),
    }


def _describe_default_route(source: str, target: str) -> str:
    """Name the models that translate `source` into `target` on a CPU, or return "-" if there are none."""
    if (source, target) in recognizers.EUROPEAN_TRANSCRIPT_PAIRS:
        return "Parakeet"
    if target in (source, "en"):
        return "Whisper"
    with suppress(PairError):
        return select_default_translator(source, target)
    with suppress(PairError):
        return f"Whisper, then {select_default_translator(PIVOT_LANGUAGE, target)}"
    return "-"


def _format_boolean(value: bool) -> str:
    return "yes" if value else "-"


def _format_total_size(files: Iterable[Path]) -> str:
    return decimal(sum(file.stat().st_size for file in files if file.is_file()))


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print one unwrapped line per row, so that grep finds whole rows. rich's tables wrap long cells."""
    lines = [headings, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths, strict=True)).rstrip())
