"""Measures whether glossary terms replace the model's own words, and how the rest of the text changes."""

import logging
import random
from argparse import Namespace
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import regex

import st
from benchmarks.markdown import print_header, print_row
from benchmarks.passage import Passage, read_sentences, write_temporary_wavs
from benchmarks.talks import compute_chrf, compute_wer, find_talks, read_lines
from benchmarks.term_judge import (
    KnownPhrase,
    Lexicon,
    build_lexicon,
    find_known_phrases,
    judge_terms,
    remove_terms,
    split_folded_words,
)
from st.audio.samples import SAMPLE_RATE
from st.text.glossary.entries import ANY_LANGUAGE, NO_GLOSSARY, Glossary

TEXT_LINES = slice(1000, 1200)  # the method was developed on the earlier lines
MAX_TERMS = 3  # in a sentence
MIN_SOURCE_LETTERS = 5  # of each word of a term
NAME_PATTERN = regex.compile(r"(?<=\p{Ll},? )\p{Lu}\p{Ll}{3,}(?: \p{Lu}\p{Ll}+)*")
DISTRACTOR_NAME_COUNT = 1000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sample:
    """A source sentence, and a function that translates it with a glossary."""

    source: str
    translate: Callable[[Glossary], str]


def choose_terms(
    source: str, unconstrained: str, lexicon: Lexicon, nouns: Sequence[str]
) -> dict[KnownPhrase, str]:
    """Return known phrases of `source`, each with a translation that differs from the model's.

    That is one of `nouns`, two of them, or the model's own words followed by one.
    """
    rng, words = random.Random(source), unconstrained.casefold()
    phrases = [
        phrase
        for phrase in find_known_phrases(source, unconstrained, lexicon)
        if min(map(len, phrase.source.split())) >= MIN_SOURCE_LETTERS
    ]
    rng.shuffle(phrases)
    unused = (noun for noun in rng.sample(nouns, len(nouns)) if noun.casefold()[:5] not in words)
    terms: dict[KnownPhrase, str] = {}
    for phrase in sorted(phrases, key=lambda phrase: " " not in phrase.source):
        if len(terms) < MAX_TERMS and all(phrase.end <= o.start or o.end <= phrase.start for o in terms):
            own_words = " ".join(split_folded_words(unconstrained)[phrase.start : phrase.end])
            terms[phrase] = rng.choice(["", "", f"{next(unused)} ", f"{own_words} "]) + next(unused)
    return terms


def get_nouns(references: Sequence[str], lang: str) -> list[str]:
    """Return long words that follow an article."""
    articles = {"de": "der|die|das", "en": "the", "fr": "le|la"}[lang]
    initial = r"\p{Lu}" if lang == "de" else r"\p{Ll}"
    return sorted(
        set(regex.findall(rf"(?<= (?:{articles}) ){initial}\p{{Ll}}{{5,11}}\b", " ".join(references)))
    )


def check_arbitrary_terms(sample: Sample, langs: tuple[str, str], nouns: Sequence[str]) -> list[bool]:
    """Return whether each term appears, for source nouns that the model may well omit or paraphrase."""
    source_nouns = get_nouns([f" {sample.source}"], langs[0])[:MAX_TERMS]
    terms = dict(
        zip(source_nouns, random.Random(sample.source).sample(nouns, len(source_nouns)), strict=True)
    )
    if not terms:
        return []
    output = sample.translate(Glossary(dict(zip(langs, pair, strict=True)) for pair in terms.items()))
    return [term.casefold() in output.casefold() for term in terms.values()]


def measure_terms(
    name: str, samples: Sequence[Sample], langs: tuple[str, str], corpus: tuple[list[str], list[str]]
) -> None:
    """Print the row `name`. The judge's lexicon and the terms come from `corpus`, a parallel text."""
    lexicon, nouns = build_lexicon(*corpus), get_nouns(corpus[1], langs[1])

    def translate_twice(sample: Sample) -> tuple[str, str, dict[KnownPhrase, str]]:
        unconstrained = sample.translate(NO_GLOSSARY)
        terms = choose_terms(sample.source, unconstrained, lexicon, nouns)
        glossary = Glossary({langs[0]: phrase.source, langs[1]: term} for phrase, term in terms.items())
        return unconstrained, sample.translate(glossary) if terms else unconstrained, terms

    with ThreadPoolExecutor(8) as executor:
        results = [result for result in executor.map(translate_twice, samples) if result[2]]
        checks = executor.map(partial(check_arbitrary_terms, langs=langs, nouns=nouns), samples)
        arbitrary = [appears for sentence in checks for appears in sentence]
    verdicts = []
    for unconstrained, output, terms in results:
        verdicts += (found := judge_terms(unconstrained, output, terms))
        log.debug("%s\n%s\n%s\n", unconstrained, output, list(zip(terms.items(), found, strict=True)))
    counts = (
        sum(verdict.appears for verdict in verdicts),
        sum(verdict.is_doubled for verdict in verdicts),
        sum(verdict.is_misplaced for verdict in verdicts),
        sum(verdict.is_doubled or verdict.is_misplaced for verdict in verdicts),
    )
    remainders, output_remainders = map(
        list, zip(*(remove_terms(*result) for result in results), strict=True)
    )
    percentages = (f"{100 * count / len(verdicts):.1f}%" for count in counts)
    arbitrary_cell = f"{sum(arbitrary)} of {len(arbitrary)}"
    print_row(
        name,
        len(verdicts),
        *percentages,
        f"{compute_chrf(remainders, output_remainders):.1f}",
        arbitrary_cell,
    )


def measure_text(options: Namespace, system: st.System, target: str, lines: slice = TEXT_LINES) -> None:
    """Print the row for translating `lines` of the English text into `target`."""
    sources, references = (read_lines(options.texts, lang) for lang in ("en", target))

    def translate(source: str, glossary: Glossary) -> str:
        return system.translate_text([source], target, "en", glossary=glossary)[0]

    samples = [Sample(source, partial(translate, source)) for source in sources[lines][: options.sentences]]
    measure_terms(f"Text, en→{target}", samples, ("en", target), (sources, references))


def measure_speech(
    options: Namespace, system: st.System, talk_names: Sequence[str], target: str, is_live: bool
) -> None:
    """Print the row for the talks `talk_names`, with each sentence as its own file or live stream.

    A sentence's terms are chosen from its transcript as a file.
    """
    talks = find_talks(options.talks, *talk_names)
    source = talks[0].language
    clips = [Passage.join([sentence]) for talk in talks for sentence in read_sentences(talk, target)]

    def translate(clip: Passage, file: str, glossary: Glossary) -> str:
        if not is_live:
            return system.translate(file, target, source, glossary=glossary).text
        step = SAMPLE_RATE // 2
        frames = (clip.samples[start : start + step] for start in range(0, len(clip.samples), step))
        events = system.stream(frames, target, source, glossary=glossary)
        return "".join(event.committed for event in events if isinstance(event, st.Text))

    sources, references = (
        [*read_lines(options.texts, lang), *(line for talk in talks for line in talk.read_references(lang))]
        for lang in (source, target)
    )
    with write_temporary_wavs(clips) as files:
        samples = [
            Sample(system.translate(file, source, source).text, partial(translate, clip, file))
            for clip, file in zip(clips, files, strict=True)
        ]
        name = f"{'Live' if is_live else 'Files'}, {' and '.join(talk_names)} → {target}"
        measure_terms(name, samples, (source, target), (sources, references))


def measure_name_recognition(options: Namespace, model: str) -> None:
    """Print name recall and WER, without and with a glossary of the talks' names and many distractors."""
    system = st.load(model=model, device="cpu")
    talks = find_talks(options.talks, "en-2", "en-wiki", "fr-wiki")
    references = [" ".join(talk.read_references(talk.language)) for talk in talks]
    expected_names = [set(NAME_PATTERN.findall(reference)) for reference in references]
    distractors = list(dict.fromkeys(NAME_PATTERN.findall(" ".join(read_lines(options.texts, "en")))))[
        :DISTRACTOR_NAME_COUNT
    ]
    cells = []
    for glossary in (
        NO_GLOSSARY,
        Glossary({ANY_LANGUAGE: name} for name in [*sorted(set().union(*expected_names)), *distractors]),
    ):
        texts = [
            system.translate(t.audio_path, t.language, t.language, glossary=glossary).text for t in talks
        ]
        found_count = sum(
            name in text for names, text in zip(expected_names, texts, strict=True) for name in names
        )
        cells.append(
            (
                f"{100 * found_count / sum(map(len, expected_names)):.0f}%",
                f"{compute_wer(references, texts):.1f}",
            )
        )
    print_row(model, sum(map(len, expected_names)), *map(" → ".join, zip(*cells, strict=True)))


def run_benchmark(options: Namespace) -> None:
    print_header("Case", "Terms", "Appear", "Doubled", "Misplaced", "Either", "chrF of the rest", "Any noun")
    system = st.load(model="base", mt="google-t5/t5-small", device="cpu")
    for target in ("de", "fr"):
        measure_text(options, system, target)
    measure_speech(options, system, ["en-phone"], "fr", is_live=True)
    direct_system = st.load(model="base", device="cpu")
    measure_speech(options, direct_system, ["de-2", "de-wiki"], "en", is_live=False)
    measure_speech(options, direct_system, ["de-2"], "en", is_live=True)
    print("\nWithout the glossary → with it.\n")
    print_header("Model", "Names said", "Recognized", "WER")
    for model in options.models:
        measure_name_recognition(options, model)
