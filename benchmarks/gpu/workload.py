"""The model and inputs of the GPU benchmark. Random weights never end a sentence, so lengths are fixed."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import transformers as hf

from st.audio.samples import SAMPLE_RATE, Samples

TOKENS_PER_S = 4
FILE_SEGMENT_S, UTTERANCE_S = 20, 10
UPDATE_S = 1  # as on a fully loaded server

_TEXT_TOKEN_COUNT = 50_257
_SPECIALS = (
    "endoftext",
    "startoftranscript",
    "en",
    "translate",
    "transcribe",
    "startofprev",
    "nospeech",
    "notimestamps",
)
SPECIAL_TOKEN_IDS = {name: _TEXT_TOKEN_COUNT + index for index, name in enumerate(_SPECIALS)}
PROMPT = [SPECIAL_TOKEN_IDS[name] for name in ("startoftranscript", "en", "transcribe", "notimestamps")]


# The audio so far, the number of tokens already committed, and the number of tokens to reach.
type Update = tuple[Samples, int, int]


@dataclass(frozen=True)
class ModelSize:
    width: int
    layers: int
    mel_bins: int


SIZES = {"tiny": ModelSize(384, 4, 80), "small": ModelSize(768, 12, 80), "large-v3": ModelSize(1280, 32, 128)}


def create_random_whisper(
    size: ModelSize, device: str, directory: Path
) -> hf.WhisperForConditionalGeneration:
    """Return a Whisper with random bf16 weights, and save it in `directory` in the published layout."""
    stack_config = {"layers": size.layers, "attention_heads": size.width // 64, "ffn_dim": 4 * size.width}
    config = hf.WhisperConfig(
        vocab_size=51_866,
        d_model=size.width,
        num_mel_bins=size.mel_bins,
        **{
            f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in stack_config.items()
        },
    )
    torch.manual_seed(0)
    with torch.device(device):
        model = hf.WhisperForConditionalGeneration(config).bfloat16().eval()
    model.save_pretrained(directory)
    alignment_heads = [[layer, 0] for layer in range(size.layers // 2, size.layers)][:10]  # large-v3 has ten
    for name, contents in {
        "vocab": {f"Ġ{token or ''}": token for token in range(_TEXT_TOKEN_COUNT)},
        "added_tokens": {f"<|{name}|>": token for name, token in SPECIAL_TOKEN_IDS.items()},
        "generation_config": {
            "suppress_tokens": [SPECIAL_TOKEN_IDS["endoftext"]],
            "alignment_heads": alignment_heads,
        },
    }.items():
        (directory / f"{name}.json").write_text(json.dumps(contents))
    return model


def generate_noise(duration_s: float) -> Samples:
    return np.random.default_rng(0).normal(0, 0.1, round(duration_s * SAMPLE_RATE)).astype(np.float32)


def build_file_updates() -> list[Update]:
    """Return the single update that decodes one segment of a file."""
    return [(generate_noise(FILE_SEGMENT_S), 0, FILE_SEGMENT_S * TOKENS_PER_S)]


def build_live_updates() -> list[Update]:
    """Return the updates of one live utterance, one for every `UPDATE_S`."""
    samples = generate_noise(UTTERANCE_S)
    return [
        (
            samples[: audio_s * SAMPLE_RATE],
            max(0, audio_s - UPDATE_S - 1) * TOKENS_PER_S,
            audio_s * TOKENS_PER_S,
        )
        for audio_s in range(UPDATE_S, UTTERANCE_S + 1, UPDATE_S)
    ]


WORKLOADS = {"Files": build_file_updates, "Live": build_live_updates}
