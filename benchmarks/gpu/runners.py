"""Runs the workload on st's engine, and on transformers with padded windows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers as hf

from benchmarks.gpu.workload import PROMPT, Update
from st.asr.whisper import WhisperRecognizer
from st.audio.samples import SAMPLE_RATE
from st.audio.segmenter import SpeechSegment
from st.decoding.greedy import greedy_search
from st.decoding.hypothesis import Hypothesis
from st.engine.hardware import Hardware
from st.engine.requests import Job
from st.engine.scheduler import Scheduler
from st.models.checkpoint import Checkpoint
from st.models.whisper import Whisper


class StRunner:
    """Greedy search on st's engine. It uses no drafts, as random weights would accept too many."""

    def __init__(self, model_directory: Path, device: str) -> None:
        model, hardware = Whisper(Checkpoint("random", model_directory)), Hardware.select(device, "bf16")
        self._recognizer = WhisperRecognizer(model, hardware.load_runner(model), exact=False)
        self._scheduler = Scheduler(hardware.worker_threads)

    def __call__(self, updates: list[Update], stream_count: int) -> int:
        """Run `updates` on `stream_count` concurrent streams, and return the total of their final tokens."""

        def run_streams() -> Job[list[int]]:
            return (yield [self._run_stream(updates) for _ in range(stream_count)])

        return sum(self._scheduler.submit(run_streams()).result())

    def _run_stream(self, updates: list[Update]) -> Job[int]:
        """Encode and decode each of `updates` in order, and return the final token count."""
        encoder, hypothesis = self._recognizer.create_encoder(), Hypothesis()
        for samples, committed_count, token_count in updates:
            encoding = yield from encoder.encode(samples, is_final=samples is updates[-1][0])
            context = self._recognizer.build_search_context(
                SpeechSegment(0, samples, np.ones(0)), encoding, "en", "en"
            )
            context = replace(context, max_tokens=token_count, min_repeat_positions=0)
            hypothesis = yield from greedy_search(context, hypothesis.get_prefix(committed_count))
        return len(hypothesis.tokens)


class TransformersRunner:
    """Batched `generate` in bf16 with fused attention, with features computed on the device."""

    def __init__(self, model: hf.WhisperForConditionalGeneration) -> None:
        self._model = model
        self._extractor = hf.WhisperFeatureExtractor(feature_size=model.config.num_mel_bins)

    def __call__(self, updates: list[Update], stream_count: int) -> int:
        """Run `updates` on a batch of `stream_count` streams, and return the total of their final tokens."""
        device = self._model.device
        tokens = torch.tensor([PROMPT] * stream_count, device=device)
        for samples, committed_count, token_count in updates:
            features = self._extractor(
                [samples] * stream_count, sampling_rate=SAMPLE_RATE, return_tensors="pt", device=device.type
            ).input_features.to(device, torch.bfloat16)
            new_token_count = token_count - committed_count
            self._model.generation_config = hf.GenerationConfig(
                min_new_tokens=new_token_count,
                max_new_tokens=new_token_count,
                decoder_start_token_id=PROMPT[0],
            )
            tokens = hf.GenerationMixin.generate(
                self._model, features, decoder_input_ids=tokens[:, : len(PROMPT) + committed_count]
            )
        return tokens[:, len(PROMPT) :].cpu().numel()
