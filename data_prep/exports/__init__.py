"""Exports manifests in other toolkits' layouts."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from data_prep.exports import kaldi, lhotse
from data_prep.exports.wav_files import build_utterances, prepare_wav_files
from data_prep.utils.output_directory import OutputDirectory
from data_prep.utils.task_runner import TaskRunner
from st.errors import ConfigError, Setting
from st.manifest import read_manifest

log = logging.getLogger(__name__)

_SPLIT_WRITERS = {"kaldi": kaldi.write_split, "lhotse": lhotse.write_split}


def export_manifests(
    manifests: Mapping[str, Path], layouts: Sequence[str], output: OutputDirectory, runner: TaskRunner
) -> None:
    """Write `manifests`, keyed by split, in each of `layouts`. Rows without readable audio are omitted.

    Raises ConfigError if that leaves no row.
    """
    recordings = [
        row.audio and row.audio.whole_recording for path in manifests.values() for row in read_manifest(path)
    ]
    wav_files = prepare_wav_files(filter(None, recordings), output, runner)
    if not wav_files:
        raise ConfigError(
            t"No row has audio that can be read, and the exported layouts need it: drop {Setting('exports')}."
        )
    if omitted_count := sum(recording not in wav_files for recording in recordings):
        log.warning("Exporting without the %d rows that have no audio that can be read.", omitted_count)
    for layout in dict.fromkeys(layouts):
        for split, path in manifests.items():
            _SPLIT_WRITERS[layout](split, build_utterances(read_manifest(path), wav_files), output)
