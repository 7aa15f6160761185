"""Stores live runs in a JSON file, so that they can be measured separately and plotted later."""

import json
import math
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.live.score import Score
from benchmarks.live.usage import Usage

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Run:
    """One server's result on one case at one stream count. The field names are the file's keys."""

    case: str
    server: str
    streams: int
    stream_s: int | None  # None for whole talks
    refused: int
    errors: list[str]
    score: Score | None  # of the streams that were admitted, if any were
    usage: Usage
    hardware: str
    versions: str

    @property
    def length_s(self) -> float:
        return self.stream_s or math.inf

    @property
    def key(self) -> tuple[str, str, int, float]:
        return self.case, self.server, self.streams, self.length_s


def read_runs(path: Path) -> list[Run]:
    """Return the runs in `path`, or none if it is missing. Exit if it has another format version."""
    if not path.exists():
        return []
    saved = json.loads(path.read_text())
    if saved.get("version") != FORMAT_VERSION:
        sys.exit(
            f"{path} is not in version {FORMAT_VERSION} of the format: "
            "remove it, or name another with --results."
        )
    return [
        Run(**run | {"score": run["score"] and Score(**run["score"]), "usage": Usage(**run["usage"])})
        for run in saved["runs"]
    ]


def save_run(path: Path, run: Run) -> None:
    """Add `run` to `path`, replacing any run with the same key. One line for each keeps diffs short."""
    runs = {saved_run.key: saved_run for saved_run in [*read_runs(path), run]}
    lines = ",\n".join(json.dumps(asdict(runs[key])) for key in sorted(runs))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'{{"version": {FORMAT_VERSION}, "runs": [\n{lines}\n]}}\n')
