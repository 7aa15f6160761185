"""Carries out an evaluation: validates it, runs the systems, scores them and writes the results."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from st.asr.defaults import DIRECT_FROM_ENGLISH, FROM_ENGLISH_PAIRS
from st.batch.config_files import list_model_files, list_system_inputs
from st.errors import ConfigError, Setting
from st.evaluation.comparison import Comparison, check_metric_name
from st.evaluation.config import EvaluationConfig
from st.evaluation.data.hypotheses import list_hypothesis_files, read_hypotheses, read_subtitles
from st.evaluation.data.loading import load_log_references, load_reference_files, load_test_set
from st.evaluation.data.run import LiveSettings, Run, make_run_names
from st.evaluation.data.test_set import TestSet
from st.evaluation.metrics.catalog import build_catalog
from st.evaluation.metrics.resegmentation import check_alignable
from st.evaluation.metrics.units import split_units
from st.evaluation.report.formats import format_json, format_latex, format_markdown
from st.evaluation.report.html import format_html
from st.evaluation.runners.runner import EvaluationSpec, run_systems
from st.evaluation.runners.speech import TextToSpeech
from st.evaluation.scoring.asr_transcriber import AsrTranscriber
from st.evaluation.scoring.exports import export_result
from st.evaluation.scoring.scorer import Scorer
from st.languages import parse_language, parse_target_language
from st.models.checkpoint import resolve_hub_name
from st.pipeline.config import SYSTEM_KINDS, SystemConfig, read_config
from st.utils.atomic_write import convert_write_errors
from st.utils.output_files import ProtectedInputs, write_output

REPORT_FILE = "report.html"
_FORMATTERS_BY_FILE = {
    "results.json": format_json,
    "results.md": format_markdown,
    "results.tex": format_latex,
    REPORT_FILE: format_html,
}


def run_experiment(config: EvaluationConfig) -> Comparison:
    """Run and score all that `config` asks for, and write the files if it has an `output_directory`.

    Whatever can be validated is validated before the first system runs, and raises `StError`.
    """
    for name in config.metrics:
        check_metric_name(name)
    catalog = build_catalog(config.metrics)
    test_set = _load_test_set(config)
    tts = TextToSpeech(test_set.target, config.voices, config.seed) if config.speak else None
    input_files = list(_list_input_files(config, test_set)) if config.output_directory else []
    specs = _build_specs(config, test_set, tts, input_files)
    _check_talk_requirements(config, test_set, specs)
    device_settings = {name: config.system_settings.get(name) for name in ("device", "threads")}
    transcriber = AsrTranscriber(config.judge, test_set.target, **device_settings)
    scorer = _create_scorer(config, test_set, transcriber, tts)
    external_runs = _read_external_runs(config, test_set, specs)
    if config.output_directory:
        _check_outputs(config.output_directory, external_runs, ProtectedInputs(input_files))
    if tts or any(spec.config.vocoder for spec in specs) or any(run.speech_files for run in external_runs):
        transcriber.check_model()
    with _open_output_directory(config.output_directory) as directory:
        results = scorer.score_runs([*run_systems(specs, test_set, directory), *external_runs], directory)
    comparison = Comparison(test_set, results, config.seed, catalog)
    if config.output_directory:
        _write_results(comparison, config.output_directory)
    return comparison


def _load_test_set(config: EvaluationConfig) -> TestSet:
    """Load `config.data`, or else the reference files, or else the references in the first hypothesis log."""
    source, target = (lang and parse_language(lang) for lang in (config.source, config.target))
    if config.data:
        test_set = load_test_set(config.data, source, target, config.split, config.layout)
    else:
        assert target  # `EvaluationConfig` requires it without data
        if config.references:
            first, *others = config.references
            test_set = load_reference_files(first, config.segments, source, target, others)
        else:
            test_set = load_log_references(config.hypotheses[0], source, target)
    if config.whole_talks and not test_set.has_audio:
        raise ConfigError(
            t"{Setting('whole_talks')} needs the sentences' times: "
            t"give a manifest with audio, or {Setting('segments')}."
        )
    if config.target and (script_target := parse_target_language(config.target)) != target:
        return replace(test_set, script_target=script_target)
    return test_set


def _list_input_files(config: EvaluationConfig, test_set: TestSet) -> Iterator[Path]:
    """Yield every file that the evaluation reads, so that no output overwrites one."""
    yield from list_system_inputs(config.systems, config.system_settings, config.voices)
    yield from list_model_files(config.judge)
    yield from filter(None, [*config.data, *config.references, config.segments])
    yield from map(Path, {file.path for row in test_set.rows for file in row.list_file_references()})
    for path in filter(None, [*config.hypotheses, config.subtitles]):
        yield from list_hypothesis_files(path)


def _select_systems(config: EvaluationConfig, test_set: TestSet) -> list[str]:
    """Return the requested systems, or the default ones. There are none if only hypotheses are scored."""
    if config.systems:
        return list(dict.fromkeys(config.systems))
    settings = config.system_settings
    implies_system = config.data and (config.has_live_runs or settings.get("model") or settings.get("mt"))
    if config.hypotheses and not implies_system:
        return []
    source, target = test_set.source, test_set.target
    has_canary = resolve_hub_name(settings.get("model") or DIRECT_FROM_ENGLISH) == resolve_hub_name(
        DIRECT_FROM_ENGLISH
    )
    is_direct_pair = target == "en" or (has_canary and (source, target) in FROM_ENGLISH_PAIRS)
    has_direct_alternative = test_set.has_audio and source != target and is_direct_pair
    return ["direct", "cascade"] if config.is_comparison and has_direct_alternative else ["auto"]


def _build_specs(
    config: EvaluationConfig, test_set: TestSet, tts: TextToSpeech | None, input_files: Sequence[Path]
) -> list[EvaluationSpec]:
    """Return one spec for each distinct system to run."""
    systems = _select_systems(config, test_set)
    files = [Path(system) for system in systems if system.lower() not in SYSTEM_KINDS]
    kinds = [system.lower() for system in systems if system.lower() in SYSTEM_KINDS]
    names_by_file = dict(zip(files, make_run_names(files, kinds), strict=True))
    specs_by_name = {}
    for system in systems:
        system_config = read_config(system, **config.system_settings)
        live_settings = _build_live_sweep(config, system_config) if config.has_live_runs else []
        name = None if systems == ["auto"] else names_by_file.get(Path(system), system_config.system)
        specs_by_name[name] = EvaluationSpec(
            name,
            system_config,
            has_offline_run=config.is_comparison or not live_settings,
            live_settings=live_settings,
            has_oracle_run=config.is_comparison,
            whole_talks=config.whole_talks,
            tts=tts,
            cluster=config.cluster,
            input_files=input_files,
        )
    return list(specs_by_name.values())


def _build_live_sweep(config: EvaluationConfig, system_config: SystemConfig) -> list[LiveSettings]:
    """Return each distinct pair of a policy and a latency, in the policies' order and then by latency."""
    variants = [
        system_config.with_settings(policy=policy, latency=latency)
        for policy in config.policies or [system_config.policy]
        for latency in config.latencies or [system_config.latency]
    ]
    policies = [variant.policy for variant in variants]
    sweep = {LiveSettings(variant.policy, variant.latency) for variant in variants}
    return sorted(sweep, key=lambda live: (policies.index(live.policy), live.latency))


def _check_talk_requirements(
    config: EvaluationConfig, test_set: TestSet, specs: Sequence[EvaluationSpec]
) -> None:
    """Raise `StError` if subtitles or whole talks could not be scored once the systems have run."""
    if config.subtitles and not all(spec.has_offline_run and spec.whole_talks for spec in specs):
        raise ConfigError(
            t"Subtitles are made of whole recordings, offline: "
            t"add {Setting('whole_talks')} to {Setting('subtitles')}."
        )
    for talk in test_set.talks if config.whole_talks else ():
        reference = " ".join(test_set.references[index] for index in talk.sentence_indices)
        check_alignable(len(split_units(reference, test_set.target)), test_set.target)


def _create_scorer(
    config: EvaluationConfig, test_set: TestSet, transcriber: AsrTranscriber, tts: TextToSpeech | None
) -> Scorer:
    return Scorer(
        test_set,
        transcriber,
        extra_metrics=config.metrics,
        tokenizer=config.tokenizer,
        plain=config.plain,
        comet_model=config.comet,
        reference_subtitles=read_subtitles(config.subtitles, test_set) if config.subtitles else (),
        tts=tts,
    )


def _read_external_runs(
    config: EvaluationConfig, test_set: TestSet, specs: Sequence[EvaluationSpec]
) -> list[Run]:
    """Read each of `config.hypotheses` as a run, under a name that none of `specs` can have."""
    paths = list(dict.fromkeys(config.hypotheses))
    reserved_names = [name for spec in specs for name in ([spec.name] if spec.name else SYSTEM_KINDS)]
    return [
        read_hypotheses(name, path, test_set, config.whole_talks, config.keep_elapsed)
        for name, path in zip(make_run_names(paths, reserved_names), paths, strict=True)
    ]


def _check_outputs(output_directory: Path, external_runs: Sequence[Run], inputs: ProtectedInputs) -> None:
    """Raise `ConfigError` if a result file would overwrite one of the `inputs`.

    The runs of st's own systems are checked once those have loaded, when their names are known.
    """
    inputs.check_outputs(output_directory / name for name in _FORMATTERS_BY_FILE)
    for run in external_runs:
        inputs.check_outputs(run.list_existing_outputs(output_directory))


@contextmanager
def _open_output_directory(path: Path | None) -> Iterator[Path]:
    """Create and yield `path`, or a temporary directory if it is None."""
    with ExitStack() as stack:
        with convert_write_errors(path or "a temporary directory"):
            directory = path or Path(stack.enter_context(tempfile.TemporaryDirectory()))
            (directory / "runs").mkdir(parents=True, exist_ok=True)
        yield directory


def _write_results(comparison: Comparison, output_directory: Path) -> None:
    for result in comparison.results:
        export_result(result, comparison.test_set, output_directory)
    for name, format_comparison in _FORMATTERS_BY_FILE.items():
        write_output(output_directory / name, format_comparison(comparison))
