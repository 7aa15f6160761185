"""In fp32 with exact padding, every family computes what transformers computes."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
import transformers as hf
from transformers.modeling_outputs import BaseModelOutput

from st.asr.whisper import WhisperRecognizer
from st.audio.segmenter import SpeechSegment
from st.decoding.beam import beam_search
from st.decoding.greedy import greedy_search
from st.decoding.hypothesis import Hypothesis
from st.engine.hardware import Hardware
from st.models.checkpoint import find_checkpoint
from st.models.registry import open_model
from st.mt.incremental import Seq2SeqStream
from st.mt.seq2seq import PairModel
from st.text.glossary.entries import NO_GLOSSARY
from tests.support import random_models
from tests.support.jobs import compute_forced_log_probs, run_job
from tests.support.recordings import RATE

pytestmark = pytest.mark.usefixtures("quick_exports")

SENTENCE = "Today we will talk about the new library in the city."
MAX_TOKENS = 24

# Each entry is a hub name or a function that saves a model, the target language, and the options with
# which transformers selects that pair.
TEXT_MODELS = {
    "t5": ("google-t5/t5-small", "de", {"prefix": "translate English to German: "}),
    "flan-t5": ("google/flan-t5-small", "fr", {"prefix": "translate English to French: "}),
    "marian": (random_models.save_marian, "es", {}),
    "marian, two vocabularies": (partial(random_models.save_marian, separate=True), "es", {}),
    "marian, many targets": (
        partial(random_models.save_marian, target_tokens=[">>cmn_Hant<<", ">>cmn_Hans<<", ">>fra<<"]),
        "zh",
        {"prefix": ">>cmn_Hans<< "},
    ),
    "m2m100": (random_models.save_m2m100, "ja", {"src_lang": "en", "first": "__ja__"}),
    "nllb": (random_models.save_nllb, "zh", {"src_lang": "eng_Latn", "first": "zho_Hans"}),
}


def load_model(name, precision, tmp_path):
    model = open_model(find_checkpoint(name if isinstance(name, str) else str(name(tmp_path))))
    return model, Hardware("cpu", precision, 2).load_runner(model)


def assert_matches_transformers(model, context, hf_model, inputs, begin_suppress_tokens=None):
    """Compare the greedy output, its log-probabilities and the beam search output. Return the first."""
    context = replace(context, max_tokens=MAX_TOKENS, min_repeat_positions=0)
    prompt = torch.tensor([context.prompt])

    with torch.no_grad():
        encoded = hf_model.get_encoder()(**inputs).last_hidden_state

    def build_inputs():
        """Return a new dict for each call, because beam search modifies it."""
        return inputs | {"encoder_outputs": BaseModelOutput(encoded)}

    def generate(**options):
        config = hf.GenerationConfig(
            max_new_tokens=MAX_TOKENS,
            eos_token_id=context.eos_token,
            suppress_tokens=list(model.suppressed_tokens) or None,
            begin_suppress_tokens=begin_suppress_tokens,
            decoder_start_token_id=context.prompt[0],
            **options,
        )
        hf_model.generation_config = config
        output = hf.GenerationMixin.generate(
            hf_model, **build_inputs(), decoder_input_ids=prompt, generation_config=config
        )
        return tuple(token for token in output[0, prompt.shape[1] :].tolist() if token != context.eos_token)

    tokens = run_job(greedy_search(context, Hypothesis())).tokens
    assert len(tokens) > 5
    assert tokens == generate()
    for forced in (tokens, range(5, 45)):  # random weights may repeat one token, so varied ones follow
        with torch.no_grad():
            logits = hf_model(
                **build_inputs(), decoder_input_ids=torch.tensor([[*context.prompt, *forced]])
            ).logits
        expected = logits[0, prompt.shape[1] - 1 :].log_softmax(-1)
        np.testing.assert_allclose(compute_forced_log_probs(context, forced), expected, atol=3e-3)
    assert run_job(beam_search(context, Hypothesis(), 4))[0].tokens == generate(num_beams=4)
    return tokens


@pytest.mark.parametrize("family", TEXT_MODELS)
def test_text_model_matches_transformers(family, tmp_path):
    name, target, hf_options = TEXT_MODELS[family]
    model, runner = load_model(name, "fp32", tmp_path)
    hf_model = hf.AutoModelForSeq2SeqLM.from_pretrained(model.checkpoint.directory)
    tokenizer = hf.AutoTokenizer.from_pretrained(
        model.checkpoint.directory, src_lang=hf_options.get("src_lang")
    )
    inputs = tokenizer(hf_options.get("prefix", "") + SENTENCE, return_tensors="pt")

    prefix, prompt = model.build_prompt("en", target)
    assert [*prefix, *model.tokenize(SENTENCE), model.eos_token] == inputs.input_ids[0].tolist()
    first = [tokenizer.convert_tokens_to_ids(hf_options["first"])] if "first" in hf_options else []
    assert prompt == [hf_model.config.decoder_start_token_id, *first]

    context = run_job(PairModel(model, runner, "en", target).build_search_context(SENTENCE))
    tokens = assert_matches_transformers(model, context, hf_model, inputs)
    text_tokens = [token for token in tokens if model.vocabulary.decode([token])]
    expected = tokenizer.decode(text_tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    assert model.vocabulary.decode(tokens).replace("\ufffd", "").split() == expected.split()


@pytest.mark.parametrize(
    ("name", "language", "prompt"),
    [
        ("tiny", "en", ["<|en|>", "<|transcribe|>"]),
        ("base", "de", ["<|de|>", "<|translate|>"]),
        ("tiny.en", "en", []),
        (random_models.save_distilled_whisper, "en", ["<|en|>", "<|transcribe|>"]),
    ],
)
def test_whisper_matches_transformers(name, language, prompt, english, german, tmp_path):
    samples = english if language == "en" else german
    model, runner = load_model(name, "fp32", tmp_path)
    recognizer = WhisperRecognizer(model, runner, exact=True)
    encoding = run_job(recognizer.create_encoder().encode(samples, is_final=True))
    context = recognizer.build_search_context(SpeechSegment(0, samples, None), encoding, language, "en")

    tokenizer = hf.AutoTokenizer.from_pretrained(model.checkpoint.directory)
    assert context.prompt == tokenizer.convert_tokens_to_ids(
        ["<|startoftranscript|>", *prompt, "<|notimestamps|>"]
    )
    hf_model = hf.WhisperForConditionalGeneration.from_pretrained(model.checkpoint.directory)
    extractor = hf.WhisperFeatureExtractor(feature_size=hf_model.config.num_mel_bins)
    inputs = extractor(samples, sampling_rate=RATE, return_tensors="pt")
    tokens = assert_matches_transformers(
        model, context, hf_model, inputs, hf_model.generation_config.begin_suppress_tokens
    )
    assert model.vocabulary.decode(tokens) == tokenizer.decode(tokens, clean_up_tokenization_spaces=False)


def test_t5_keeps_letters_that_its_vocabulary_lacks(tmp_path):
    translator = PairModel(*load_model("google-t5/t5-small", "int8", tmp_path), "en", "de")
    job = Seq2SeqStream(translator, NO_GLOSSARY, 1).translate(["The doctors in Egypt work in São Paulo."])
    assert run_job(job) == " Die Ärzte in Ägypten arbeiten in São Paulo."


@pytest.mark.parametrize("precision", ["int8", "bf16"])
@pytest.mark.parametrize("family", ["t5", "flan-t5", "marian", "m2m100"])
def test_lower_precision_approximates_fp32(family, precision, tmp_path):
    name, target, _ = TEXT_MODELS[family]
    model, fp32_runner = load_model(name, "fp32", tmp_path)
    contexts = [
        run_job(PairModel(model, runner, "en", target).build_search_context(SENTENCE))
        for runner in (fp32_runner, Hardware("cpu", precision, 2).load_runner(model))
    ]
    tokens = run_job(greedy_search(contexts[0], Hypothesis())).tokens
    expected, actual = (compute_forced_log_probs(context, tokens) for context in contexts)
    kl_divergence = (np.exp(expected) * (expected - actual)).sum(1).mean()  # in nats
    assert kl_divergence < (0.01 if "t5" in family and precision == "int8" else 0.05)
