"""Counts the sentences that the cascade omits when its input has several of them."""

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import batched

import regex
import sacrebleu

import st
from benchmarks.markdown import print_header, print_row
from benchmarks.talks import read_lines
from st.text.normalization import strip_case_and_punctuation

MODEL = "google-t5/t5-small"
TARGETS = ("de", "fr")
NGRAM_SIZE = 4  # characters
MIN_RECALL = 0.3


def remove_final_punctuation(sentence: str) -> str:
    return regex.sub(r"\p{P}+$", "", sentence)


def join_without_full_stops(sentences: Sequence[str]) -> str:
    return " ".join([*map(remove_final_punctuation, sentences[:-1]), sentences[-1]])


# The number of lines in each input, and how they are joined. The others are compared with the first.
CONDITIONS: dict[str, tuple[int, Callable[[Sequence[str]], str]]] = {
    "Single lines": (1, " ".join),
    "Pairs": (2, " ".join),
    "Threes": (3, " ".join),
    "Pairs, no full stop between": (2, join_without_full_stops),
    "Threes, no full stops between": (3, join_without_full_stops),
}


def count_ngrams(text: str) -> Counter[str]:
    return Counter(
        padded[index : index + NGRAM_SIZE]
        for word in strip_case_and_punctuation(text).split()
        for padded in [f" {word} "]
        for index in range(max(1, len(padded) - NGRAM_SIZE + 1))
    )


def compute_recall(output: str, translations: Sequence[str], index: int) -> float:
    """Return the fraction of `translations[index]` in `output`, ignoring what the others account for."""
    expected = count_ngrams(translations[index])
    others = count_ngrams(" ".join([*translations[:index], *translations[index + 1 :]]))
    return ((count_ngrams(output) - others) & expected).total() / max(1, expected.total())


def find_omitted_indices(
    output: str, references: Sequence[str], single_line_outputs: Sequence[str]
) -> list[int]:
    """Return the indices of lines for which `output` has neither the reference nor the single-line output."""
    return [
        index
        for index in range(len(references))
        if max(compute_recall(output, texts, index) for texts in (references, single_line_outputs))
        < MIN_RECALL
    ]


def run_benchmark(options: Namespace) -> None:
    system = st.load(model="tiny", mt=MODEL, device="cpu")
    start = options.first_line - 1
    selection = slice(start, start + options.sentences if options.sentences else None)
    english = read_lines(options.texts, "en")[selection]
    print(
        f"{MODEL} on {len(english)} lines from line {options.first_line}. A line is omitted if the output",
        f"has under {MIN_RECALL:.0%} of the character {NGRAM_SIZE}-grams of its reference, and also of",
        "its translation as a single line.\n",
    )
    print_header("Target", "Input", "Omitted lines", "BLEU", "chrF", "CPU time")
    for target in TARGETS:
        references = read_lines(options.texts, target)[selection]
        system.translate_text(english[:1], target, "en")  # loads the model
        single_line_outputs: list[str] = []
        for name, (group_size, join) in CONDITIONS.items():
            groups = list(batched(range(len(english)), group_size, strict=False))
            start_s = time.process_time()
            outputs = system.translate_text(
                [join([english[i] for i in group]) for group in groups], target, "en"
            )
            elapsed_s = time.process_time() - start_s
            single_line_outputs = single_line_outputs or outputs
            omitted_count = sum(
                len(
                    find_omitted_indices(
                        output, [references[i] for i in group], [single_line_outputs[i] for i in group]
                    )
                )
                for output, group in zip(outputs, groups, strict=True)
            )
            joined = [[" ".join(references[i] for i in group) for group in groups]]
            scores = (
                metric(outputs, joined).score for metric in (sacrebleu.corpus_bleu, sacrebleu.corpus_chrf)
            )
            print_row(
                target,
                name,
                omitted_count if group_size > 1 else "–",
                *(f"{s:.1f}" for s in scores),
                f"{elapsed_s:.0f} s",
            )
