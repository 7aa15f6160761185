"""COMET, through Unbabel's program. It needs older libraries than st does, so it is installed separately."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from st.errors import ConfigError, ModelError, Setting
from st.evaluation.metrics.base import Hypotheses, MetricContext, TextMetric
from st.evaluation.metrics.statistics import MetricStatistics
from st.text.lines import format_lines
from st.utils.atomic_write import convert_write_errors

_PROGRAM = "comet-score"
_DEFAULT_MODEL = "Unbabel/wmt22-comet-da"


class Comet(TextMetric):
    """The mean sentence-level COMET score, times 100."""

    title = "COMET"

    def __init__(self, context: MetricContext) -> None:
        super().__init__(context)
        if len(context.reference_sets) > 1:
            raise ConfigError(
                t"COMET scores against one reference: "
                t"give {Setting('comet')} a single {Setting('references')} file."
            )
        if not shutil.which(_PROGRAM):
            raise ConfigError(
                t"{Setting('comet')} needs {_PROGRAM} on the PATH: run `pipx install unbabel-comet`."
            )
        if not (context.transcripts and all(context.transcripts)):
            raise ConfigError("COMET needs the transcript of every sentence: give a manifest that has them.")
        self._model = context.comet_model or _DEFAULT_MODEL

    def compute_statistics(self, hypotheses: Hypotheses) -> MetricStatistics:
        return self.compute_batch_statistics([hypotheses])[0]

    def compute_batch_statistics(self, batch: Sequence[Hypotheses]) -> list[MetricStatistics]:
        """Score all runs in `batch` with one call of the program, because the model is slow to load."""
        contents = [self.context.transcripts, *self.context.reference_sets, *(run.sentences for run in batch)]
        with tempfile.TemporaryDirectory() as directory:
            files = [Path(directory, f"{index}.txt") for index in range(len(contents))]
            for file, lines in zip(files, contents, strict=True):
                with convert_write_errors(file, "TMPDIR"):
                    file.write_text(format_lines(lines), "utf-8")
            source_file, reference_file, *hypothesis_files = map(str, files)
            scores_file = Path(directory, "scores.json")
            command = [_PROGRAM, "-s", source_file, "-r", reference_file, "-t", *hypothesis_files]
            command += ["--model", self._model, "--to_json", str(scores_file), "--quiet"]
            process = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
            if process.returncode:
                last_line = process.stderr.strip().rpartition("\n")[2]
                raise ModelError(f"{_PROGRAM} failed with {self._model}: {last_line}")
            scores_by_file = json.loads(scores_file.read_bytes())
        return [
            MetricStatistics.from_scores([100 * line["COMET"] for line in scores_by_file[file]], self._model)
            for file in hypothesis_files
        ]
