"""Summarizes each split, for statistics.json and for the terminal."""

import sys
from array import array
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from data_prep.pipeline.drop_report import DropReport
from data_prep.pipeline.row_metrics import get_duration_s
from st.manifest import Row


@dataclass(slots=True)
class _TextCounts:
    """The amount of text in one language. The fields are keys of statistics.json."""

    sentences: int = 0
    words: int = 0
    characters: int = 0


class SplitStatistics:
    """Accumulates the statistics of one split."""

    def __init__(self) -> None:
        self._row_count = 0
        self._speakers: set[str] = set()
        self._durations_s = array("d")
        self._counts_by_language: dict[str, _TextCounts] = defaultdict(_TextCounts)

    def add_row(self, row: Row) -> None:
        self._row_count += 1
        self._speakers.add(row.speaker)
        if duration_s := get_duration_s(row):
            self._durations_s.append(duration_s)
        for lang, text in ((row.source, row.transcript), *row.translations.items()):
            if text:
                counts = self._counts_by_language[lang]
                counts.sentences += 1
                counts.words += text.count(" ") + 1
                counts.characters += len(text)

    def build_summary(self) -> dict[str, Any]:
        """Return the split's entry in statistics.json. Its times are None if no row has a duration."""
        times = dict.fromkeys(("hours", "shortest_s", "median_s", "longest_s"))
        if self._durations_s:
            values = [sum(self._durations_s) / 3600, *np.percentile(self._durations_s, [0, 50, 100])]
            times = {key: round(float(value), 4) for key, value in zip(times, values, strict=True)}
        texts = {lang: asdict(counts) for lang, counts in self._counts_by_language.items()}
        return {"rows": self._row_count, "speakers": len(self._speakers - {""}), **times, "texts": texts}


def build_statistics(splits: Mapping[str, SplitStatistics], drop_report: DropReport) -> dict[str, Any]:
    """Return the content of statistics.json: a summary of each of `splits`, and the dropped row counts."""
    drop_counts: dict[str, dict[str, int]] = defaultdict(dict)
    for (reason, split), count in sorted(drop_report.counts.items()):
        drop_counts[split][reason] = count
    summaries = {split: splits[split].build_summary() for split in sorted(splits)}
    return {"splits": summaries, "dropped": drop_counts}


def print_statistics(statistics: dict[str, Any], drop_report: DropReport, report_path: Path) -> None:
    """Print `statistics` from `build_statistics` as a table, then an example of each reason for a drop."""
    table = Table("Split", box=None, pad_edge=False)
    for heading in ("Rows", "Hours", "Speakers", "Median s", "Longest s"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Words")
    for split, summary in statistics["splits"].items():
        hours, median, longest = (
            "-" if summary[key] is None else f"{summary[key]:,.2f}"
            for key in ("hours", "median_s", "longest_s")
        )
        words = ", ".join(f"{lang} {counts['words']:,}" for lang, counts in summary["texts"].items())
        speakers = str(summary["speakers"] or "-")
        table.add_row(split, f"{summary['rows']:,}", hours, speakers, median, longest, words)
    Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(table)
    if drop_report.counts:
        print(f"\nDropped {drop_report.counts.total():,} rows, each listed in {report_path}:")
    for (reason, split), count in drop_report.counts.most_common():
        example = "".join(filter(str.isprintable, drop_report.examples[reason, split]))
        print(f"{count:>9,} from {split} for {reason}, such as {example}")
