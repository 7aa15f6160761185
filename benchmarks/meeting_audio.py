"""Measures transcription of two alternating voices under each simulated meeting condition."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import st
from benchmarks.conditions import CONDITIONS, find_omitted_phrases
from benchmarks.markdown import print_header, print_row
from benchmarks.passage import Passage, read_sentences
from benchmarks.talks import compute_wer, find_talks
from st.audio.samples import Clip

_SENTENCE_RANGE = slice(14, 19)  # of each talk; the tests use other sentences
_UPDATE_S = 0.5


def _measure_cell(system: st.System, passage: Passage, is_live: bool) -> str:
    """Transcribe `passage`, and return its WER and the number of omitted words as a table cell."""
    clip = Clip(passage.samples)
    events = (
        system.stream(clip.blocks(_UPDATE_S), "en", "en") if is_live else system.segments(clip, "en", "en")
    )
    text = " ".join(event.text for event in events if isinstance(event, st.Segment))
    omitted_count = sum(len(phrase.split()) for phrase in find_omitted_phrases(passage.reference, text))
    return f"WER {compute_wer([passage.reference], [text]):.1f}" + (
        f", {omitted_count} words lost" if omitted_count else ""
    )


def run_benchmark(options: Namespace) -> None:
    voices = (
        read_sentences(talk, "en")[_SENTENCE_RANGE] for talk in find_talks(options.talks, "en-1", "en-2")
    )
    turns = list(chain.from_iterable(zip(*voices, strict=True)))
    for model in options.models:
        system = st.load(model=model, device="cpu")
        print(f"{model}, {len(' '.join(sentence.reference for sentence in turns).split())} words.\n")
        print_header("Audio", "File", "Live")
        with ThreadPoolExecutor(2 * len(CONDITIONS)) as executor:
            rows = {
                name: [
                    executor.submit(_measure_cell, system, apply_condition(turns), is_live)
                    for is_live in (False, True)
                ]
                for name, apply_condition in CONDITIONS.items()
            }
            for name, cells in rows.items():
                print_row(name, *(cell.result() for cell in cells))
