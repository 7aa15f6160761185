"""Builds the command for WhisperLiveKit's server, with the settings that performed best on two cores."""

import base64
import gzip
import json
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download

from benchmarks.live.cases import Case
from benchmarks.machine import CORE_COUNT
from benchmarks.peers.environment import ensure_converted_model, ensure_program


def build_server_command(case: Case, uses_alignatt: bool, warm_up_file: str) -> list[str]:
    """Return the command that serves `case`, with the AlignAtt policy or else LocalAgreement."""
    hub_name = f"openai/whisper-{case.model}"
    variables = ["CUDA_VISIBLE_DEVICES="]
    flags = ["--pcm-input", "--backend", "faster-whisper", "--warmup-file", warm_up_file]
    flags += ["--model", case.model, "--language", case.source, "--log-level", "WARNING"]
    if case.translates:
        flags += ["--direct-english-translation"]
    if uses_alignatt:
        snapshot_directory = Path(snapshot_download(hub_name, allow_patterns=["*.json", "*.safetensors"]))
        flags += [
            "--backend-policy",
            "simulstreaming",
            "--encoder-model-path",
            ensure_converted_model(hub_name),
        ]
        flags += [
            "--decoder-model-path",
            str(snapshot_directory),
            "--custom-alignment-heads",
            encode_alignment_heads(snapshot_directory),
        ]
    else:
        flags += ["--backend-policy", "localagreement", "--model_dir", ensure_converted_model(hub_name)]
    # Less frequent updates reduce its lag, except that AlignAtt transcribes better at its default interval.
    if case.translates or not uses_alignatt:
        variables += [f"OMP_NUM_THREADS={CORE_COUNT}"]
        flags += ["--asr-coalesce-min-s", "1" if case.model == "base" else "2"]
    return ["env", *variables, ensure_program("whisperlivekit-server"), *flags]


def encode_alignment_heads(model_directory: Path) -> str:
    """Return the model's alignment heads in Whisper's format: a [layers, heads] mask, gzipped, in base 85."""
    config = json.loads((model_directory / "config.json").read_text())
    mask = np.zeros((config["decoder_layers"], config["decoder_attention_heads"]), bool)
    for layer, head in json.loads((model_directory / "generation_config.json").read_text())[
        "alignment_heads"
    ]:
        mask[layer, head] = True
    return base64.b85encode(gzip.compress(mask.tobytes())).decode()
