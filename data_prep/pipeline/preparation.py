"""Runs `st prepare`: corpora → audio checks → filters → splits → manifests, then what derives from them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace

from data_prep.corpora import read_corpus
from data_prep.exports import export_manifests
from data_prep.pipeline.audio_checks import AudioChecker, AudioCheckResult
from data_prep.pipeline.config import SPLIT_NAME, PreparationConfig
from data_prep.pipeline.drop_report import DROP_REPORT_FILE, DropReport
from data_prep.pipeline.feature_statistics import save_feature_statistics
from data_prep.pipeline.filters import RowFilter
from data_prep.pipeline.row_metrics import hash_audio_location
from data_prep.pipeline.shell_audio import AudioCommands
from data_prep.pipeline.splitting import Splitter
from data_prep.pipeline.statistics import build_statistics, print_statistics
from data_prep.pipeline.vocabulary import save_vocabularies
from data_prep.pipeline.writers import ManifestWriter, RowSpool
from data_prep.utils.output_directory import OutputDirectory, open_output_directory
from data_prep.utils.paths import make_absolute
from data_prep.utils.task_runner import TaskRunner, open_task_runner
from st.audio.spans import Span
from st.errors import AudioError, ConfigError, DataError
from st.manifest import Row, is_training_split
from st.utils.output_files import open_output_file, write_output

type FingerprintedRow = tuple[Row, int]  # the number identifies the audio, and is 0 for none or for silence


def prepare_corpora(config: PreparationConfig) -> None:
    """Write the manifests and other outputs that `config` requests, and print their statistics.

    Raises DataError if a corpus is invalid or all its training rows are dropped.
    """
    report_path = config.output / DROP_REPORT_FILE
    with (
        open_output_directory(make_absolute(config.output), config.corpora) as output,
        open_task_runner(config.workers) as runner,
    ):
        with ExitStack() as exit_stack:
            pipeline = _RowPipeline(config, output, runner, exit_stack)
            pipeline.write_manifests()
        manifests, drop_report = pipeline.manifest_writer.paths, pipeline.drop_report
        training_manifests = [path for split, path in sorted(manifests.items()) if is_training_split(split)]
        examples = [
            drop_report.examples[reason, split]
            for (reason, split), _ in drop_report.counts.most_common()
            if not manifests or is_training_split(split)
        ]
        if examples and not training_manifests:
            row_kind = "training row" if manifests else "row"
            raise DataError(f"Every {row_kind} was dropped, as {report_path} shows, such as {examples[0]}")
        statistics = build_statistics(pipeline.manifest_writer.statistics, drop_report)
        if config.features:
            save_feature_statistics(training_manifests, output, runner)
        if config.vocabulary:
            languages = {
                lang
                for split, summary in statistics["splits"].items()
                if is_training_split(split)
                for lang in summary["texts"]
            }
            save_vocabularies(training_manifests, sorted(languages), config, output, runner)
        if config.exports:
            export_manifests(manifests, config.exports, output, runner)
        write_output(output.claim_file("statistics.json"), json.dumps(statistics, indent=1) + "\n")
        output.remove_stale_files()
    print_statistics(statistics, drop_report, report_path)


class _RowPipeline:
    """Streams rows through the stages. A stage that needs all rows first spools them to disk."""

    def __init__(
        self, config: PreparationConfig, output: OutputDirectory, runner: TaskRunner, exit_stack: ExitStack
    ) -> None:
        self._config, self._output, self._runner, self._exit_stack = config, output, runner, exit_stack
        self._audio_commands = AudioCommands(output)
        report_file = exit_stack.enter_context(open_output_file(output.claim_file(DROP_REPORT_FILE)))
        self.drop_report = DropReport(report_file)
        self.manifest_writer = ManifestWriter(output, exit_stack)

    def write_manifests(self) -> None:
        """Run every stage, so that each row ends in a manifest or in the drop report."""
        rows = self._runner.track_rows("Reading", self._read_corpora())
        if self._config.run_commands:
            rows = self._run_audio_commands(rows)
        if self._config.skip_audio_checks:
            fingerprinted: Iterable[FingerprintedRow] = ((row, hash_audio_location(row)) for row in rows)
        else:
            fingerprinted = self._check_audio(rows)
        self._write_splits(self._filter_rows(fingerprinted))
        self.drop_report.flush()
        self.manifest_writer.flush()

    def _read_corpora(self) -> Iterator[Row]:
        """Yield the rows of every corpus that have valid spans, each with a split."""
        config, held_out_splits = self._config, self._config.parse_hold_out_sizes()
        for corpus_path in dict.fromkeys(map(make_absolute, config.corpora)):
            for row in read_corpus(
                corpus_path,
                config.source,
                config.targets,
                layout=config.layout,
                audio_root=config.audio_root,
                register_command=self._audio_commands.register_command if config.run_commands else None,
                on_dropped=self._report_reader_drop,
            ):
                row = row if row.split else replace(row, split=config.split)
                if not SPLIT_NAME.fullmatch(row.split):
                    raise DataError(
                        f"The split {row.split[:40]!r} of {row.id[:40]!r} in {corpus_path} "
                        "cannot name a file: use letters and digits."
                    )
                if row.split in held_out_splits:
                    raise ConfigError(
                        f"{corpus_path} has a split {row.split} already: hold out another name."
                    )
                if not self._drop_on_audio_error(row, (span.validation_error for span in _list_spans(row))):
                    yield row

    def _report_reader_drop(self, row: Row, reason: str, detail: str) -> None:
        """Add a `row` that its corpus reader omitted to the drop report."""
        self.drop_report.add_row(replace(row, split=row.split or self._config.split), reason, detail)

    def _run_audio_commands(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Run the shell commands of all `rows`, and yield the rows whose commands succeeded."""
        spool = self._create_spool("commands.jsonl")
        for row in rows:
            spool.add_row(row)
        errors = self._audio_commands.run_pending(self._runner)
        for row in spool.read_rows():
            if not self._drop_on_audio_error(row, (errors.get(span.path, "") for span in _list_spans(row))):
                yield row

    def _check_audio(self, rows: Iterable[Row]) -> Iterator[FingerprintedRow]:
        """Decode the audio of all `rows`, and yield the readable rows with their durations and features."""
        checker = AudioChecker(self._output, self._runner)
        spool = self._create_spool("unchecked.jsonl")
        for row in rows:
            spool.add_row(row)
            for span in _list_spans(row):
                checker.add_span(span, needs_features=self._config.features and span is row.audio)
        results = checker.check_spans()
        for row in self._runner.track_rows("Filtering", spool.read_rows(), spool.row_count):
            errors = [results[span].error for span in _list_spans(row)]
            if not self._drop_on_audio_error(row, [*errors, self._find_feature_error(row)]):
                fingerprint = results[row.audio].fingerprint if row.audio else hash_audio_location(row)
                yield _apply_check_results(row, results), fingerprint

    def _find_feature_error(self, row: Row) -> str:
        """Return why the corpus's own features of `row` cannot be loaded, unless new ones replace them."""
        try:
            if row.features and not (row.audio and self._config.features):
                row.features.load()
        except AudioError as error:
            return str(error)
        return ""

    def _drop_on_audio_error(self, row: Row, errors: Iterable[str]) -> bool:
        """Report `row` as dropped and return True if any of `errors` is not empty, whatever its split."""
        if error := next(filter(None, errors), ""):
            self.drop_report.add_row(row, "bad-audio", error)
        return bool(error)

    def _filter_rows(self, rows: Iterable[FingerprintedRow]) -> Iterator[Row]:
        """Yield the `rows` that pass the filters, or whose split is exempt from them."""
        row_filter = RowFilter(self._config)
        for row, fingerprint in rows:
            is_filtered = self._config.filter_all_splits or is_training_split(row.split)
            if is_filtered and (drop_reason := row_filter.find_drop_reason(row, fingerprint)):
                self.drop_report.add_row(row, *drop_reason)
            else:
                yield row

    def _write_splits(self, rows: Iterable[Row]) -> None:
        """Write `rows` to the manifests, after holding out training rows and dropping those that overlap."""
        splitter, spool = Splitter(self._config), self._create_spool("training.jsonl")
        for row in rows:
            if is_training_split(row.split):
                splitter.add_training_row(row)
                spool.add_row(row)
            else:
                splitter.add_evaluation_row(row)
                self.manifest_writer.add_row(row)
        training_rows = self._runner.track_rows("Writing", spool.read_rows(), spool.row_count)
        for (new_split, overlap), row in zip(splitter.assign_splits(), training_rows, strict=True):
            if overlap:
                self.drop_report.add_row(row, "overlap", overlap)
            else:
                self.manifest_writer.add_row(replace(row, split=new_split) if new_split else row)

    def _create_spool(self, file_name: str) -> RowSpool:
        return RowSpool(self._output.work_directory / file_name, self._exit_stack)


def _list_spans(row: Row) -> list[Span]:
    """Return the source and target speech of `row`."""
    return [row.audio, *row.target_speech.values()] if row.audio else [*row.target_speech.values()]


def _apply_check_results(row: Row, results: dict[Span, AudioCheckResult]) -> Row:
    """Return `row` with the durations and the features from `results`."""

    def update_duration(span: Span) -> Span:
        """Return `span` with its decoded duration, unless the declared one is within 1 ms of that."""
        decoded_s = results[span].duration_s
        return (
            span if abs((span.duration_s or -1) - decoded_s) < 0.001 else replace(span, duration_s=decoded_s)
        )

    return replace(
        row,
        audio=row.audio and update_duration(row.audio),
        features=(row.audio and results[row.audio].features) or row.features,
        target_speech={lang: update_duration(span) for lang, span in row.target_speech.items()},
    )
