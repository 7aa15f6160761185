"""Compares text translation with CTranslate2 at its fastest setting."""

from argparse import Namespace
from functools import partial

import sacrebleu

import st
from benchmarks.machine import CORE_COUNT
from benchmarks.markdown import print_header, print_row
from benchmarks.peers.environment import describe_pinned_versions, ensure_converted_model
from benchmarks.peers.library import PeerLibrary, Setting, format_setting
from benchmarks.talks import read_lines
from benchmarks.timing import TimedOutputs, time_calls

MODEL, PROMPT = "google-t5/t5-small", "translate English to French: "
LINE_STEP = 10
TRIAL_SENTENCE_COUNT = 30
BATCH_REPEATS = 3


def build_setting(inter_threads: int, intra_threads: int, max_batch_size: int) -> Setting:
    return {"inter_threads": inter_threads, "intra_threads": intra_threads, "max_batch_size": max_batch_size}


SINGLE_SETTINGS = [build_setting(1, threads, 1) for threads in sorted({1, min(4, CORE_COUNT), CORE_COUNT})]
BATCH_SETTINGS = [
    build_setting(n, CORE_COUNT // n, size) for n in sorted({1, CORE_COUNT}) for size in (8, 16, 32, 64)
]


def compute_speed(result: TimedOutputs) -> float:
    """Return the sentences per second of `result`."""
    return sum(map(len, result.outputs)) / sum(result.times_s)


def summarize_result(result: TimedOutputs, references: list[str]) -> str:
    """Return the speed of `result`, and the BLEU of its first pass over the sentences, as a table cell."""
    first_pass = [text for texts in result.outputs for text in texts][: len(references)]
    return f"{compute_speed(result):.1f}, BLEU {sacrebleu.corpus_bleu(first_pass, [references]).score:.1f}"


def run_benchmark(options: Namespace) -> None:
    english, french = (read_lines(options.texts, lang) for lang in ("en", "fr"))
    texts, references = (lines[::LINE_STEP][: options.sentences] for lines in (english, french))
    single_batches, warm_up = [[text] for text in texts], english[-8:]
    system = st.load(model="tiny", mt=MODEL, device="cpu")
    translate = partial(system.translate_text, target="fr", source="en")
    peer = PeerLibrary(
        "ctranslate2", {"model_directory": ensure_converted_model(MODEL), "prompt": PROMPT}, warm_up
    )
    print(
        f"Sentences a second: {MODEL}, en→fr, greedy, on {len(texts)} sentences with tokenization,",
        f"beside {describe_pinned_versions('ctranslate2')} in int8.\n",
    )
    print_header("Sentences", "st", "CTranslate2", "Ratio", "Its fastest setting")
    for name, batches, trial_batches, settings in (
        ("One at a time", single_batches, single_batches[:TRIAL_SENTENCE_COUNT], SINGLE_SETTINGS),
        ("All at once", [texts] * BATCH_REPEATS, [texts], BATCH_SETTINGS),
    ):
        fastest = peer.find_fastest_setting(settings, trial_batches)
        st_result, peer_result = time_calls(translate, batches, warm_up), peer.time_setting(fastest, batches)
        ratio = f"{compute_speed(st_result) / compute_speed(peer_result):.2f}"
        print_row(
            name,
            summarize_result(st_result, references),
            summarize_result(peer_result, references),
            ratio,
            format_setting(fastest),
        )
