"""Compares speed and quality on files with faster-whisper at its fastest setting."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from statistics import median

import st
from benchmarks.machine import CORE_COUNT
from benchmarks.markdown import print_header, print_row
from benchmarks.passage import (
    CLIP_S,
    Passage,
    loop_sentences,
    read_english_sentences,
    read_sentences,
    select_clips,
    write_temporary_wavs,
)
from benchmarks.peers.environment import describe_pinned_versions, ensure_converted_model
from benchmarks.peers.library import PeerLibrary, Setting, format_setting
from benchmarks.talks import compute_chrf, compute_wer, find_talks
from benchmarks.timing import TimedOutputs, time_calls

log = logging.getLogger(__name__)


def build_settings(workers: int, *batches_and_timestamps: tuple[int, bool]) -> list[Setting]:
    """Return a faster-whisper setting for each pair of batch size and timestamps flag."""
    return [
        {"workers": workers, "threads": CORE_COUNT // workers, "batch": batch, "timestamps": timestamps}
        for batch, timestamps in batches_and_timestamps
    ]


PEER_SIZES = {"parakeet": ["small", "large-v3-turbo"]}  # for a model that faster-whisper cannot run
MIN_WORD_RATIO = 0.9  # of a complete transcript's word count to the reference's
CLIP_SETTINGS = build_settings(1, (0, False), (0, True), (1, False))
# Timestamps, and smaller batches on one worker, are slower than all of these.
LONG_SETTINGS = [
    *build_settings(1, (16, False)),
    *build_settings(CORE_COUNT, (0, False), (2, False), (8, False)),
]


@dataclass(frozen=True)
class BenchmarkInput:
    """The passages of one table row, and their `source` language."""

    name: str
    source: str
    passages: list[Passage]

    def compute_speed(self, result: TimedOutputs) -> float:
        """Return the median speed of `result`, as a multiple of real time."""
        return median(p.duration_s / time_s for p, time_s in zip(self.passages, result.times_s, strict=True))

    def is_complete(self, result: TimedOutputs) -> bool:
        """Return whether `result` has enough words, because a setting can be fast by omitting text.

        A translation always counts as complete, as its length does not reveal omissions.
        """
        reference_word_count = sum(len(passage.reference.split()) for passage in self.passages)
        return (
            self.source != "en"
            or len(" ".join(result.outputs).split()) >= MIN_WORD_RATIO * reference_word_count
        )

    def summarize(self, result: TimedOutputs) -> str:
        """Return the speed and quality of `result` as a table cell."""
        name, metric = ("WER", compute_wer) if self.source == "en" else ("chrF", compute_chrf)
        quality = metric([passage.reference for passage in self.passages], result.outputs)
        return f"{self.compute_speed(result):.1f}x, {name} {quality:.1f}"


@dataclass(frozen=True)
class InputGroup:
    """Inputs for which the peer's `settings` are ranked once, on the English `trial_passages`."""

    settings: list[Setting]
    trial_passages: list[Passage]
    inputs: list[BenchmarkInput]


def generate_input_groups(
    options: Namespace, clips: list[Passage], long_passage: Passage, trial_passage: Passage
) -> Iterator[InputGroup]:
    """Yield the groups that `options.inputs` selects."""
    if "clip" in options.inputs:
        yield InputGroup(CLIP_SETTINGS, clips, [BenchmarkInput(f"{CLIP_S} s", "en", clips)])
    inputs = []
    if "long" in options.inputs:
        inputs.append(BenchmarkInput(f"{long_passage.duration_s / 60:.1f} min", "en", [long_passage]))
    if "german" in options.inputs:
        german = find_talks(options.talks, "de-1", "de-2")
        passages = [Passage.join(read_sentences(talk, "en"), options.long_s) for talk in german]
        inputs.append(BenchmarkInput("de-1, de-2 → en", "de", passages))
    if inputs:
        yield InputGroup(LONG_SETTINGS, [trial_passage], inputs)


def compare_with_peer(system: st.System, size: str, group: InputGroup, warm_up_file: str) -> None:
    """Print a row for each input of `group`, against the peer's fastest setting that omits no text.

    The peer runs the Whisper of `size`.
    """
    model, beam = system.config.model, system.config.beam

    def create_peer(source: str) -> PeerLibrary:
        model_directory = ensure_converted_model(f"openai/whisper-{size}")
        return PeerLibrary(
            "faster_whisper",
            {"model_directory": model_directory, "source": source, "beam": beam},
            warm_up_file,
        )

    with write_temporary_wavs(group.trial_passages) as files:
        trials = create_peer("en").rank_settings(group.settings, files)
    trial_input = BenchmarkInput("", "en", group.trial_passages)
    ranked = [
        setting for setting, result in sorted(trials, key=lambda pair: not trial_input.is_complete(pair[1]))
    ]
    for row_input in group.inputs:
        with write_temporary_wavs(row_input.passages) as files:
            st_result = time_calls(partial(translate_file, system, row_input.source), files, warm_up_file)
            for setting in ranked:
                peer_result = create_peer(row_input.source).time_setting(setting, files)
                if row_input.is_complete(peer_result):
                    break
                log.info(
                    "faster-whisper omitted text with %s: %s",
                    format_setting(setting),
                    row_input.summarize(peer_result),
                )
        ratio = f"{row_input.compute_speed(st_result) / row_input.compute_speed(peer_result):.2f}"
        print_row(
            size if model == size else f"{model} against {size}",
            beam,
            row_input.name,
            row_input.summarize(st_result),
            row_input.summarize(peer_result),
            ratio,
            format_setting(setting),
        )


def translate_file(system: st.System, source: str, file: str) -> str:
    return system.translate(file, "en", source).text


def run_benchmark(options: Namespace) -> None:
    english = read_english_sentences(options.talks)
    warm_up_clip, *clips = select_clips(english, 1 + options.clips)
    long_passage = loop_sentences(english, options.long_s)
    trial_passage = loop_sentences(english, min(options.trial_s, options.long_s))
    groups = list(generate_input_groups(options, clips, long_passage, trial_passage))
    print(
        "Times real time, with the model loaded,",
        f"beside {describe_pinned_versions('faster-whisper', 'ctranslate2')} in int8.",
        "Its batch=0 is the sequential pipeline. chrF takes each talk as one line.\n",
    )
    print_header("Model", "Beam", "Input", "st", "faster-whisper", "Ratio", "Its fastest setting")
    with write_temporary_wavs([warm_up_clip]) as (warm_up_file,):
        for model, beam in product(options.models, options.beams):
            system = st.load(model=model, beam=beam, device="cpu")
            for size, group in product(PEER_SIZES.get(model, [model]), groups):
                compare_with_peer(system, size, group, warm_up_file)
