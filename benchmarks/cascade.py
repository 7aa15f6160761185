"""Compares the default cascade on a whole talk with the same models in transformers on reference segments."""

from argparse import Namespace

import numpy as np
import transformers as hf

import st
from benchmarks.markdown import print_header, print_row
from benchmarks.passage import Passage, read_sentences, write_temporary_wavs
from benchmarks.talks import compute_chrf, find_talks
from st.audio.samples import SAMPLE_RATE
from st.languages import get_language_name

WHISPER, T5 = "openai/whisper-small", "google-t5/t5-base"


def transcribe_with_transformers(clips: list[np.ndarray]) -> list[str]:
    processor = hf.AutoProcessor.from_pretrained(WHISPER)
    model = hf.WhisperForConditionalGeneration.from_pretrained(WHISPER)
    features = processor(clips, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
    return processor.batch_decode(model.generate(features, language="en"), skip_special_tokens=True)


def translate_with_transformers(lines: list[str], target: str) -> list[str]:
    tokenizer, model = hf.AutoTokenizer.from_pretrained(T5), hf.AutoModelForSeq2SeqLM.from_pretrained(T5)
    prompts = [f"translate English to {get_language_name(target)}: {line.strip()}" for line in lines]
    tokens = model.generate(**tokenizer(prompts, return_tensors="pt", padding=True), max_new_tokens=200)
    return tokenizer.batch_decode(tokens, skip_special_tokens=True)


def split_by_sentence(transcript: st.Transcript, passage: Passage) -> list[str]:
    """Return a line for each sentence of `passage`, with the words of `transcript` that end during it."""
    starts_s = [start_s for start_s, _ in passage.spans_s]
    lines = [""] * len(starts_s)
    for word in (word for segment in transcript.segments for word in segment.words):
        lines[np.searchsorted(starts_s[1:], word.end_s)] += word.text
    return lines


def run_benchmark(options: Namespace) -> None:
    (talk,) = find_talks(options.talks, "en-wiki")
    system = st.load(model=WHISPER, mt=T5, device="cpu")
    transcript = transcribe_with_transformers(talk.read_sentence_samples()[: options.sentences])
    print_header("Target", "st, chrF", "transformers, chrF")
    for target in ("de", "fr"):
        passage = Passage.join(read_sentences(talk, target)[: options.sentences])
        with write_temporary_wavs([passage]) as (file,):
            st_lines = split_by_sentence(system.translate(file, target, "en"), passage)
        outputs = st_lines, translate_with_transformers(transcript, target)
        print_row(target, *(f"{compute_chrf(passage.references, lines):.1f}" for lines in outputs))
