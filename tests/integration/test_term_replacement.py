"""A glossary term replaces the model's own words, and the rest of the sentence stays intact."""

import pytest

import st
from st.decoding.policies import load_policy_class
from st.mt.incremental import Seq2SeqStream
from st.text.caption import PartialText
from st.text.glossary.entries import Glossary
from st.text.words import split_text
from tests.support.recordings import RATE, join_committed_text, needs_real_speech, read_talk, split_chunks

HOSPITAL = "The hospital has followed protocol for infection control."
CABBAGE = "The cabbage juice changes color depending on how acidic the chemical is."


def create_glossary(source, target, terms):
    return Glossary({source: phrase, target: term} for phrase, term in terms.items())


def translate_text(system, text, target, terms):
    return system.translate_text([text], target, "en", glossary=create_glossary("en", target, terms))[0]


@pytest.fixture(scope="module")
def beam_cascade():
    return st.load(model="tiny", mt="google-t5/t5-small", beam=3, device="cpu")


@pytest.mark.parametrize("system_name", ["cascade", "beam_cascade"])
@pytest.mark.parametrize(
    ("text", "terms", "model_words", "expected_words"),
    [
        (HOSPITAL, {"hospital": "centre hospitalier"}, "L'hôpital", "Le centre hospitalier"),
        (CABBAGE, {"cabbage juice": "jus de chou violet"}, "jus de chou", "jus de chou violet"),
    ],
)
def test_term_replaces_only_the_models_words(request, system_name, text, terms, model_words, expected_words):
    system = request.getfixturevalue(system_name)
    unconstrained = translate_text(system, text, "fr", {})
    assert model_words in unconstrained
    assert translate_text(system, text, "fr", terms) == unconstrained.replace(model_words, expected_words)


@pytest.mark.parametrize(
    ("target", "text", "terms", "expected"),
    [
        (
            "fr",
            "The spokesman ate potatoes after the earthquake.",
            {"spokesman": "attaché de presse", "potato": "patate", "earthquake": "séisme"},
            "L'attaché de presse a mangé des patates après le séisme.",
        ),
        (
            "fr",
            "The hospital is near the other hospital, and the clinic is small.",
            {"hospital": "clinique"},
            "La clinique se trouve près de l'autre clinique et la clinique est petite.",
        ),
        ("fr", "We bought a big house.", {"house": "bâtiment"}, "Nous avons acheté un grand bâtiment."),
        (
            "fr",
            "The hospitals need money.",
            {"hospital": "centre hospitalier"},
            "Les centres hospitaliers ont besoin d'argent.",
        ),
        ("fr", "Hospital.", {"hospital": "centre hospitalier"}, "Centre hospitalier."),
        ("fr", "The weekend was short.", {"weekend": "congé"}, "Le congé était court."),
        ("de", "The cabbage juice is cold.", {"cabbage": "Wirsing"}, "Der Wirsing-Saft ist kalt."),
        (
            "de",
            "The water quality at the city border is bad.",
            {"water": "Trinkwasser", "border": "Linie"},
            "Die Trinkwasser-Qualität an der Stadt-Linie ist schlecht.",
        ),
        (
            "de",
            "I met the scientists and the mayor.",
            {"scientist": "Forscher"},
            "Ich habe die Forscher und den Bürgermeister getroffen.",
        ),
        ("de", "We fly to Beijing.", {"Beijing": "北京"}, "Wir fliegen nach 北京."),
    ],
)
def test_sentence_with_terms_is_exact(cascade, target, text, terms, expected):
    assert translate_text(cascade, text, target, terms) == expected


@pytest.mark.parametrize("policy", ["confirmed", "alignatt", "wait-k"])
def test_live_text_commits_each_term_once(cascade, policy):
    terms = {"cabbage juice": "nectar de légume", "chemical": "réactif"}
    translator = cascade.submit(cascade.create_router().load_translator("en", "fr")).result()
    translation = Seq2SeqStream(translator, create_glossary("en", "fr", terms), beam=1)
    words, committed_text = split_text(CABBAGE, add_leading_space=True), ""
    for count in range(1, len(words)):
        job = translation.update(PartialText.from_words(words[:count], count), load_policy_class(policy)(0.6))
        caption = cascade.submit(job).result()
        assert caption.committed.startswith(committed_text)
        committed_text = caption.committed
    text = cascade.submit(translation.translate(words)).result()
    assert committed_text.startswith(" Le nectar de légume change")
    assert text.startswith(committed_text)
    assert [text.count(word) for word in (*terms.values(), "jus", "chou", "chimique")] == [1, 1, 0, 0, 0]


@needs_real_speech
@pytest.mark.parametrize("live", [False, True])
def test_direct_translation_replaces_the_models_words(base, live):
    samples = read_talk("de-1")[57 * RATE : 67 * RATE]

    def translate(terms):
        session = base.open_session("en", "de", live=live, glossary=create_glossary("de", "en", terms))
        session = base.submit(session).result()
        blocks = [*split_chunks(samples), samples[:0]]
        jobs = (session.feed(block, flush=not len(block)) for block in blocks)
        return join_committed_text([event for job in jobs for event in base.submit(job).result()], "en")

    unconstrained = translate({})
    expected = unconstrained.replace("tunnel", "underpass").replace("building", "edifice")
    assert "this underpass under the edifice" in expected
    assert translate({"Tunnel": "underpass", "Gebäude": "edifice"}) == expected
