"""A translation that omits text, loops or is truncated is decoded again in parts."""

from itertools import pairwise

import pytest

from st.asr.base import Candidate
from st.events import Word
from st.mt.incremental import Seq2SeqStream
from st.mt.repair import SentenceRepair
from st.mt.seq2seq import SentenceDecoder
from st.pipeline.backfill import translate_words
from st.pipeline.hybrids import translate_candidate
from st.text.caption import Caption, PartialText
from st.text.words import split_text
from tests.support.jobs import run_job

AFTER_ABBREVIATION = "The shop closes at 6 p.m. Please come back tomorrow."
BOTH_SENTENCES = "Der Shop schließt um 18.00 Uhr. Bitte kommen Sie morgen zurück."


@pytest.fixture(scope="module")
def router(cascade):
    return cascade.create_router()


@pytest.fixture
def translation(router):
    return Seq2SeqStream(run_job(router.load_translator("en", "de")), router.glossary, beam=1)


def create_words(text):
    return [
        Word(word, index, index + 1, 1) for index, word in enumerate(split_text(text, add_leading_space=True))
    ]


def translate_live(translation, text, policy):
    """Return the committed text after each second word, and the final text."""
    words, texts = split_text(text, add_leading_space=True), []
    for count in range(2, len(words) + 1, 2):
        texts.append(
            run_job(
                translation.update(PartialText.from_words(words[: count + 1], count - 1), policy)
            ).committed
        )
    texts.append(run_job(translation.translate(words)))
    assert all(later.startswith(earlier) for earlier, later in pairwise(texts))
    return texts[:-1], texts[-1]


@pytest.mark.parametrize(
    ("text", "target", "expected_words"),
    [
        (AFTER_ABBREVIATION, "de", ["schließt", "Bitte kommen"]),
        ("The shop closes at 6 p.m. Thank you.", "de", ["schließt", "Dank"]),
        ("The meeting starts at 9 a.m. Please come back tomorrow.", "de", ["beginnt", "Bitte kommen"]),
        (
            "Millions of people would have been killed Now we have this great relationship",
            "fr",
            ["tuées", "relation"],
        ),
    ],
)
def test_omitted_sentence_is_translated(cascade, text, target, expected_words):
    (output,) = cascade.translate_text([text], target, "en")
    assert [output.count(word) for word in expected_words] == [1, 1], output


def test_abbreviation_inside_sentence_causes_no_split(cascade):
    texts = ["He went to the U.S. Senate.", "We meet at 6 p.m. Tuesday."]
    expected = ["Er ging in den US-Senat.", "Wir treffen uns Dienstag um 18.00 Uhr."]
    assert cascade.translate_text(texts, "de", "en") == expected


def test_ordinary_sentence_is_decoded_once(cascade, monkeypatch):
    sources, finish = [], SentenceDecoder.finish
    monkeypatch.setattr(
        SentenceDecoder, "finish", lambda self, words: sources.append(words) or finish(self, words)
    )
    text = "Good morning. The new library in the city opens in the spring, and everyone can borrow books."
    cascade.translate_text([text], "de", "en")
    assert len(sources) == 2


def test_repetitive_sentence_of_304_words_is_complete(cascade):
    text = ", ".join(["we go to the market and buy bread"] * 38) + "."
    (output,) = cascade.translate_text([text], "de", "en")
    assert (len(text.split()), output.count("Markt"), output.count("Brot")) == (304, 38, 38)


def test_word_longer_than_the_encoder_is_copied(cascade):
    key = "xq7" * 600
    (output,) = cascade.translate_text([f"{key} is the key."], "de", "en")
    assert output == f"{key} ist der Schlüssel."


def test_backfill_has_all_words_in_time_order(router):
    source_words = create_words(AFTER_ABBREVIATION)
    words = run_job(translate_words(router, source_words, "en", "de"))
    assert "".join(word.text for word in words).strip() == BOTH_SENTENCES
    assert all(earlier.end_s <= later.start_s for earlier, later in pairwise(words))
    assert next(word.start_s for word in words if word.text == " Bitte") == source_words[6].start_s


def test_hybrid_candidate_has_both_sentences(router):
    source = Candidate(Caption.from_words(create_words(AFTER_ABBREVIATION)), 0)
    candidate = run_job(
        translate_candidate(source, run_job(router.load_translator("en", "de")), router.glossary)
    )
    assert candidate.caption.committed.strip() == BOTH_SENTENCES


def test_live_translation_continues_after_an_omission(translation, router):
    text = AFTER_ABBREVIATION[:-1] + " and bring your receipt with you so that we can help."
    committed_texts, output = translate_live(translation, text, router.conservative_policy)
    assert output.strip().startswith(BOTH_SENTENCES[:-1])
    assert "morgen" in committed_texts[-1]


def test_text_that_committed_tokens_have_passed_is_appended(router):
    repair = SentenceRepair(run_job(router.load_translator("en", "de")), router.glossary, beam=1)
    first, last = "The library opens in the spring,", " and everyone can borrow books there."
    sentence = repair.create_sentence()
    run_job(sentence.finish(split_text(first + last, add_leading_space=True)))
    committed = sentence.decoder.get_caption().committed
    words = split_text(f"{first} my sister works in a hospital near the river,{last}", add_leading_space=True)
    parts = run_job(repair.finish(sentence, words))
    output = "".join(word for part in parts for word in part.output_words)
    assert output.startswith(committed)
    assert [output.count(word) for word in ("Bibliothek", "Schwester", "Bücher")] == [1, 1, 1], output
    assert sum(len(part.words) for part in parts) == len(words)


def test_live_translation_keeps_the_count_of_a_repeated_word(translation, router):
    _, output = translate_live(translation, "Yes, " * 19 + "yes.", router.conservative_policy)
    assert output.lower().count("ja") == 20
