"""Writes a result's files for external scorers: sacreBLEU, SimulEval, OmniSTEval and SubER."""

from pathlib import Path

import yaml

from st.evaluation.data.simuleval_log import format_log
from st.evaluation.data.test_set import TestSet
from st.evaluation.scoring.result import Result
from st.text.lines import format_lines
from st.text.subtitles.writer import format_srt
from st.utils.output_files import write_output


def export_result(result: Result, test_set: TestSet, output_directory: Path) -> None:
    """Write the files of `result` into its run's directory. `Run.list_existing_outputs` must match them."""
    run, directory = result.run, result.run.get_directory(output_directory)
    write_output(directory / "hypotheses.txt", format_lines(result.texts))
    write_output(directory / "references.txt", format_lines(test_set.references))
    for number, references in enumerate(test_set.extra_references, 2):
        write_output(directory / f"references-{number}.txt", format_lines(references))
    if result.speech_transcripts:
        write_output(directory / "heard.txt", format_lines(result.speech_transcripts))
    if run.live and not run.is_speech_only:
        write_output(directory / "instances.log", format_log(run, test_set))
        write_output(directory / "config.yaml", "source_type: speech\ntarget_type: text\n")
    if run.whole_talks:
        _export_talks(result, test_set, directory)


def _export_talks(result: Result, test_set: TestSet, directory: Path) -> None:
    """Write each talk's subtitles, and the reference segmentation in the order of the talks."""
    segments, references = [], []
    for talk, output in zip(test_set.talks, result.run.outputs, strict=True):
        for index in talk.sentence_indices:
            span = test_set.spans[index]
            duration_s = span.duration_s or (result.sentences[index].duration_ms or 0) / 1000
            segments.append({"wav": f"{talk.name}.wav", "offset": span.start_s, "duration": duration_s})
            references.append(test_set.references[index])
        if output.cues is not None:
            write_output(directory / "subtitles" / f"{talk.name}.srt", format_srt(output.cues))
    write_output(directory / "segments.txt", format_lines(references))
    write_output(directory / "segments.yaml", yaml.safe_dump(segments, default_flow_style=None))
