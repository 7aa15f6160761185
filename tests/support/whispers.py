"""Whisper models for fine-tuning tests, and reference inference with transformers."""

import shutil

import torch
import transformers as hf
from safetensors.torch import load_file

from st.models.checkpoint import find_checkpoint


def create_small_whisper(directory):
    """Save a Whisper with random weights, which learns the phrases four times as fast as Whisper tiny."""
    tiny_directory = find_checkpoint("tiny").directory
    stack_sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 96}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in stack_sizes.items()}
    torch.manual_seed(1)
    config = hf.WhisperConfig.from_pretrained(tiny_directory, d_model=48, init_std=0.15, **sizes)
    hf.WhisperForConditionalGeneration(config).save_pretrained(directory)
    for name in ("tokenizer.json", "tokenizer_config.json", "generation_config.json"):
        shutil.copyfile(tiny_directory / name, directory / name)
    return directory


def extract_whisper_features(directory, samples):
    extractor = hf.WhisperFeatureExtractor.from_pretrained(directory)
    return extractor(samples, sampling_rate=16_000, return_tensors="pt")


def generate_french_with_transformers(directory, samples):
    model = hf.WhisperForConditionalGeneration.from_pretrained(directory)
    tokens = model.generate(
        **extract_whisper_features(directory, samples), language="fr", task="transcribe", max_new_tokens=12
    )
    return hf.AutoTokenizer.from_pretrained(directory).decode(tokens[0], skip_special_tokens=True).strip()


def has_pretrained_embeddings(directory):
    """Return whether the fine-tuned model in `directory` still has Whisper tiny's token embeddings."""
    pretrained, fine_tuned = (
        load_file(path / "model.safetensors") for path in (find_checkpoint("tiny").directory, directory)
    )
    assert pretrained.keys() == fine_tuned.keys()
    key = "model.decoder.embed_tokens.weight"
    return torch.equal(pretrained[key], fine_tuned[key])
