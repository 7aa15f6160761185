"""Runs the lower layers of a self-supervised speech encoder, with transformers."""

import numpy as np
import torch
import transformers

from st.audio.samples import SAMPLE_RATE, Samples
from st.engine.hardware import Hardware, has_fast_bf16
from st.errors import ConfigError, ModelError, Setting
from st.manifest import UNIT_S
from st.models.checkpoint import Checkpoint
from st.models.registry import wrap_load_errors

_MODEL_TYPES = ("hubert", "wav2vec2", "wavlm")


class SpeechEncoder:
    """The encoder in `checkpoint`, truncated after `layer`. It is thread-safe.

    Clips are not batched, so the units of one never depend on another.
    """

    def __init__(self, checkpoint: Checkpoint, layer: int, device: str | None) -> None:
        transformers.logging.set_verbosity_error()  # it would warn about the unused upper layers
        transformers.logging.disable_progress_bar()
        torch.set_num_threads(1)
        self._device = Hardware.select(device).device
        self._dtype = torch.bfloat16 if has_fast_bf16(self._device) else torch.float32
        with wrap_load_errors(checkpoint):
            _check_type_and_layer(checkpoint, layer)
            preprocessor_config = checkpoint.read_optional_json("preprocessor_config.json")
            self._should_normalize = preprocessor_config.get("do_normalize", True)
            model = transformers.AutoModel.from_pretrained(
                checkpoint.directory,
                config=_build_truncated_config(checkpoint, layer),
                dtype=self._dtype,
                trust_remote_code=False,
            )
        if model.config.inputs_to_logits_ratio != round(UNIT_S * SAMPLE_RATE):
            raise ModelError(
                t"{checkpoint.name} does not give a frame every 20 ms: give another {Setting('encoder')}."
            )
        self._model = model.to(self._device).eval()

    @torch.inference_mode()
    def __call__(self, samples: Samples) -> np.ndarray:
        """Return the hidden states for `samples` at 16 kHz, [frames, d_model]."""
        if self._should_normalize:
            samples = (samples - samples.mean()) / np.sqrt(samples.var() + 1e-7)
        waveform = torch.tensor(samples[None]).to(self._device, self._dtype)
        return self._model(waveform).last_hidden_state[0].float().cpu().numpy()


def _build_truncated_config(checkpoint: Checkpoint, layer: int) -> transformers.PreTrainedConfig:
    """Return the config of `checkpoint` with only `layer` layers, and only its model type's own fields.

    Generic fields, such as `attn_implementation`, can name code that transformers would download and run.
    """
    config_class = transformers.CONFIG_MAPPING[checkpoint.config["model_type"]]
    allowed_names = config_class().to_dict().keys() - transformers.PreTrainedConfig().to_dict().keys()
    fields = {name: value for name, value in checkpoint.config.items() if name in allowed_names}
    fields["num_hidden_layers"] = layer
    return config_class(**fields)


def _check_type_and_layer(checkpoint: Checkpoint, layer: int) -> None:
    """Raise an error unless `checkpoint` is a supported encoder that has `layer`."""
    if (model_type := checkpoint.config["model_type"]) not in _MODEL_TYPES:
        raise ModelError(
            t"{checkpoint.name} is a {model_type} model: "
            t"give {Setting('encoder')} HuBERT, wav2vec 2.0 or WavLM."
        )
    if not 1 <= layer <= (layer_count := checkpoint.config["num_hidden_layers"]):
        raise ConfigError(
            t"{checkpoint.name} has no layer {layer}: give a {Setting('layer')} from 1 to {layer_count}."
        )
