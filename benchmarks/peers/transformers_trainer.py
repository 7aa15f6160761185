"""Fine-tunes Whisper tiny to output French with transformers' `Seq2SeqTrainer` and `st train`'s schedule."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from statistics import fmean
from tempfile import TemporaryDirectory

import librosa
import torch
import transformers as hf
from torch.nn.utils.rnn import pad_sequence

MODEL = "openai/whisper-tiny"
Clips = list[tuple[str, str]]  # (audio path, text)


def load_function(
    clips: Clips,
    held_out: Clips,
    batch_size: int,
    learning_rate: float,
    threads: int,
    bf16: bool,
    fused: bool,
) -> Callable[[int | str], dict[str, float]]:
    """Return a function that evaluates or trains a model, depending on its argument.

    Given a model's directory, it returns the loss on `held_out`. Given a number, it trains on that many
    batches of `clips` and returns the seconds. 0 trains on all of them, and also computes the loss.
    """
    torch.set_num_threads(threads)
    processor = hf.WhisperProcessor.from_pretrained(MODEL, language="fr", task="transcribe")

    def build_example(file: str, text: str) -> dict[str, torch.Tensor]:
        samples, _ = librosa.load(file, sr=16_000)
        tokens = torch.tensor(processor.tokenizer(f" {text}").input_ids)
        features = processor.feature_extractor(samples, sampling_rate=16_000, return_tensors="pt")
        labels = torch.cat([torch.full((3,), -100), tokens[4:]])  # the prompt is excluded from the loss
        return {
            "input_features": features.input_features[0],
            "decoder_input_ids": tokens[:-1],
            "labels": labels,
        }

    def collate_examples(examples: list[dict[str, torch.Tensor]]) -> dict[str, torch.Tensor]:
        padding_values = {"input_features": 0, "decoder_input_ids": 0, "labels": -100}
        return {
            key: pad_sequence([item[key] for item in examples], True, padding_value)
            for key, padding_value in padding_values.items()
        }

    @torch.no_grad()
    def compute_loss(model: hf.PreTrainedModel) -> float:
        batches = [
            collate_examples([build_example(*clip) for clip in held_out[offset : offset + 8]])
            for offset in range(0, len(held_out), 8)
        ]
        token_counts = [int((item["labels"] >= 0).sum()) for item in batches]
        losses = [float(model.eval()(**batch).loss) for batch in batches]
        return fmean(losses, weights=token_counts)

    def train_or_evaluate(request: int | str) -> dict[str, float]:
        if isinstance(request, str):
            return {"loss": compute_loss(hf.WhisperForConditionalGeneration.from_pretrained(request))}
        attention = "sdpa" if fused else "eager"
        model = hf.WhisperForConditionalGeneration.from_pretrained(MODEL, attn_implementation=attention)
        with TemporaryDirectory() as output_directory, redirect_stdout(sys.stderr):
            schedule = {
                "learning_rate": learning_rate,
                "warmup_steps": 0.1,
                "adam_beta2": 0.98,
                "weight_decay": 0.05,
            }
            logging_options = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True}
            arguments = hf.Seq2SeqTrainingArguments(
                output_directory,
                per_device_train_batch_size=batch_size,
                num_train_epochs=1,
                max_grad_norm=5,
                use_cpu=True,
                bf16=bf16,
                **schedule,
                **logging_options,
            )
            examples = [build_example(*clip) for clip in clips[: request * batch_size or None]]
            result = hf.Seq2SeqTrainer(model, arguments, collate_examples, train_dataset=examples).train()
        return {"seconds": result.metrics["train_runtime"], "loss": 0 if request else compute_loss(model)}

    return train_or_evaluate
