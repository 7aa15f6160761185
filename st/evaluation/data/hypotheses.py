"""Reads another toolkit's output: lines of text, a SimulEval log, subtitles or speech."""

import logging
from collections.abc import Sequence
from pathlib import Path

from st.audio.recording import Recording
from st.errors import DataError, Setting
from st.evaluation.data.run import Run, get_speech_file_name
from st.evaluation.data.simuleval_log import is_simuleval_log, read_log
from st.evaluation.data.test_set import TestSet
from st.evaluation.metrics.output import SystemOutput
from st.text.lines import count_lines, read_sentences
from st.text.subtitles.cues import Cue
from st.text.subtitles.reader import SUBTITLE_SUFFIXES, read_cues
from st.utils.hashing import hash_file

log = logging.getLogger(__name__)


def read_hypotheses(name: str, path: Path, test_set: TestSet, whole_talks: bool, keep_elapsed: bool) -> Run:
    """Read the file or directory `path` as the run of a system called `name`, detecting its format.

    `whole_talks` applies where the format leaves it open, and `keep_elapsed` only to a SimulEval log.
    Raises `DataError` if the content does not match `test_set`.
    """
    path = path / "instances.log" if (path / "instances.log").is_file() else path
    speech_files = _find_speech_files(path, test_set) if path.is_dir() and any(path.glob("*.wav")) else []
    if speech_files:  # the text is filled in once they are transcribed
        outputs, whole_talks = [SystemOutput("")] * len(speech_files), False
    elif path.is_dir() or path.suffix.lower() in SUBTITLE_SUFFIXES:
        outputs, whole_talks = list(map(_build_subtitle_output, read_subtitles(path, test_set))), True
    elif is_simuleval_log(path):
        outputs, whole_talks = read_log(path, test_set, whole_talks, keep_elapsed)
    else:
        outputs = list(map(SystemOutput, _read_text_lines(path, test_set, whole_talks)))
    if _is_tokenized([output.text for output in outputs]) and not _is_tokenized(test_set.references):
        log.warning("%s seems to be tokenized, which changes its scores: give plain text.", path)
    provenance = {"file": path.name} | ({"file_sha256": hash_file(path)} if path.is_file() else {})
    return Run(
        system=name,
        whole_talks=whole_talks,
        is_speech_only=bool(speech_files),
        provenance=provenance | {"data_sha256": test_set.digest},
        outputs=outputs,
        speech_files=speech_files,
    )


def list_hypothesis_files(path: Path) -> list[Path]:
    """Return the files that `read_hypotheses` or `read_subtitles` may read for `path`."""
    if not path.is_dir():
        return [path]
    return [file for file in path.iterdir() if file.suffix.lower() in (".log", ".wav", *SUBTITLE_SUFFIXES)]


def read_subtitles(path: Path, test_set: TestSet) -> list[list[Cue]]:
    """Return the cues of each talk. `path` is a directory of files named after the talks, or one file."""
    if not test_set.talks:
        raise DataError(
            t"To score against {path}, the sentences need times: give a manifest or {Setting('segments')}."
        )
    if not path.is_dir():
        if len(test_set.talks) > 1:
            raise DataError(
                f"There are {len(test_set.talks)} talks: give a directory of subtitles, not {path}."
            )
        return [read_cues(path, test_set.target)]
    files = {
        file.stem.casefold(): file for file in path.iterdir() if file.suffix.lower() in SUBTITLE_SUFFIXES
    }
    subtitles = []
    for talk in test_set.talks:
        stem = talk.name.casefold()
        if not (file := files.get(f"{stem}.{test_set.target}") or files.get(stem)):
            raise DataError(
                f"{path} has no {talk.name}.srt, {talk.name}.{test_set.target}.srt or such a .vtt."
            )
        subtitles.append(read_cues(file, test_set.target))
    return subtitles


def _build_subtitle_output(cues: list[Cue]) -> SystemOutput:
    return SystemOutput(" ".join(cue.text.replace("\n", " ") for cue in cues), cues=cues)


def _read_text_lines(path: Path, test_set: TestSet, whole_talks: bool) -> list[str]:
    """Return one line for each input. The file may have lines for the skipped rows too."""
    if whole_talks:
        return read_sentences(path, len(test_set.talks), "talks")
    line_count, last_text_line = count_lines(path)
    has_skipped_rows = last_text_line > len(test_set.rows)
    if test_set.skipped_indices and not has_skipped_rows and line_count >= test_set.original_row_count:
        raise DataError(f"{path} may or may not have lines for the skipped rows: end it with text.")
    expected_count = test_set.original_row_count if has_skipped_rows else len(test_set.rows)
    return test_set.drop_skipped(read_sentences(path, expected_count, "sentences"))


def _is_tokenized(texts: Sequence[str]) -> bool:
    """Return whether most `texts` end with a space and a period."""
    return sum(text.endswith(" .") for text in texts) > len(texts) / 2


def _find_speech_files(directory: Path, test_set: TestSet) -> list[Path]:
    """Return the WAV file of each row, which is named by the row's id or, as in SimulEval, by its index."""
    file_names, files = {file.name for file in directory.iterdir()}, []
    has_skipped_rows = get_speech_file_name(test_set.original_row_count - 1) in file_names
    count = test_set.original_row_count if has_skipped_rows else len(test_set.rows)
    for index, row in zip(test_set.drop_skipped(list(range(count))), test_set.rows, strict=True):
        candidates = f"{row.id}.wav", get_speech_file_name(index)
        if not (name := next((name for name in candidates if name in file_names), None)):
            raise DataError(f"{directory} has no {' or '.join(candidates)}: give speech for each sentence.")
        Recording(directory / name).close()  # reports an unreadable file before any system runs
        files.append(directory / name)
    return files
