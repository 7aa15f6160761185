"""Sequence-level distillation (Kim and Rush, 2016) and back-translation (Sennrich et al., 2016)."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import batched, groupby
from pathlib import Path

from data_prep.synthetic.config import BackTranslationConfig, DistillationConfig
from data_prep.synthetic.derived_manifests import write_derived_manifests
from st.errors import DataError, Setting
from st.languages import parse_language
from st.manifest import Row, find_manifests, read_manifest
from st.models.checkpoint import find_checkpoint
from st.pipeline.config import SystemConfig
from st.pipeline.system import System
from st.text.lines import read_numbered_lines
from st.utils.progress import create_progress_bars

_BATCH_SIZE = 2000  # rows


def distill_translations(config: DistillationConfig) -> None:
    """Write the transcribed training rows, with the teacher's translation as their only target."""
    target = parse_language(config.target)

    def generate_rows(path: Path, system: System) -> Iterator[Row]:
        rows = (row for row in read_manifest(path) if row.transcript and row.source != target)
        for row, text in _translate_rows(rows, system, target, f"{path} has no transcript to translate."):
            yield replace(row, translations={target: text}, target_speech={}, units={})

    _write_manifests(config, ["distil", target], generate_rows)


def back_translate_texts(config: BackTranslationConfig) -> None:
    """Write a training row for each sentence in `config.target`, with a generated `config.source` text."""
    source, target = parse_language(config.source), parse_language(config.target)

    def generate_rows(path: Path, system: System) -> Iterator[Row]:
        sentences = _read_sentences(path, target)
        for row, text in _translate_rows(sentences, system, source, f"{path} has no {target} text."):
            yield Row(
                id=row.id,
                split="train",
                source=source,
                transcript=text,
                translations={target: row.transcript},
            )

    _write_manifests(config, ["back-translate", source, target], generate_rows)


def _read_sentences(path: Path, lang: str) -> Iterator[Row]:
    """Return the lines of a text file, or the `lang` texts of a manifest, as rows whose source is `lang`."""
    lines: Iterable[tuple[int | str, str]] = read_numbered_lines(path)
    if ".jsonl" in path.suffixes:
        lines = ((row.id, row.get_text(lang)) for row in read_manifest(path))
    return (
        Row(id=str(row_id), source=lang, transcript=" ".join(text.split()))
        for row_id, text in lines
        if text.strip()
    )


def _write_manifests(
    config: DistillationConfig | BackTranslationConfig,
    settings: list[str],
    generate_rows: Callable[[Path, System], Iterator[Row]],
) -> None:
    """Write `generate_rows(path, system)` for each training input. `settings` is part of the cache key.

    The translator is loaded only if a manifest is out of date.
    """
    system_config = SystemConfig().with_settings(mt=config.mt, beam=config.beam)
    get_system = cache(lambda: System(system_config))
    revision = find_checkpoint(config.mt, Setting("mt")).revision
    write_derived_manifests(
        find_manifests(*config.data, training_only=True),
        config.output,
        [*settings, revision, config.beam],
        lambda path, _manifest: generate_rows(path, get_system()),
    )


def _translate_rows(
    rows: Iterable[Row], system: System, target: str, empty_message: str
) -> Iterator[tuple[Row, str]]:
    """Yield each row with its transcript in `target`. Raise `DataError(empty_message)` if there is none."""
    row_count = 0
    with create_progress_bars() as progress:
        bar = progress.add_task("Translating", total=None)
        for source, source_rows in groupby(rows, lambda row: row.source):
            for batch in batched(source_rows, _BATCH_SIZE, strict=False):
                translations = system.translate_text([row.transcript for row in batch], target, source)
                yield from zip(batch, translations, strict=True)
                row_count += len(batch)
                progress.update(bar, description=f"Translated {row_count:,} rows")
    if not row_count:
        raise DataError(empty_message)
