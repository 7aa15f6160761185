"""ESPnet's Conformer with CTC and an attention decoder, trained with the same steps as ESPnet's trainer."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout

import torch
from torch import nn

with redirect_stdout(sys.stderr):
    from espnet2.asr.ctc import CTC
    from espnet2.asr.decoder.transformer_decoder import TransformerDecoder
    from espnet2.asr.encoder.conformer_encoder import ConformerEncoder
    from espnet2.asr.espnet_model import ESPnetASRModel
    from espnet2.asr.preencoder.abs_preencoder import AbsPreEncoder
    from espnet2.asr.specaug.specaug import SpecAug


class LightSubsampling(AbsPreEncoder):
    """Subsampling of the same size as st's. ESPnet's usual 2-D convolutions would slow it down much more."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.layers = nn.Sequential(
            nn.Conv1d(80, width, 3, 2, 1), nn.GELU(), nn.Conv1d(width, width, 3, 2, 1), nn.GELU()
        )

    def output_size(self) -> int:
        return self.width

    def forward(self, features: torch.Tensor, lengths: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.layers(features.mT).mT, -(-lengths // 4)


def load_function(
    batches_path: str,
    threads: int,
    vocabulary_size: int,
    precision: str,
    width: int,
    hidden_size: int,
    encoder_layers: int,
    decoder_layers: int,
    kernel: int,
) -> Callable[[object], float]:
    """Return a function that trains on every batch in `batches_path`, and returns millions of parameters."""
    torch.set_num_threads(threads)
    layer_options = {"attention_heads": 4, "linear_units": hidden_size}
    conformer_options = {
        "macaron_style": True,
        "rel_pos_type": "latest",
        "cnn_module_kernel": kernel,
        "input_layer": None,
    }
    model = ESPnetASRModel(
        vocabulary_size,
        ["<blank>", *map(str, range(vocabulary_size - 2)), "<sos/eos>"],
        frontend=None,
        specaug=SpecAug(apply_time_warp=False, freq_mask_width_range=15, time_mask_width_range=15),
        normalize=None,
        preencoder=LightSubsampling(width),
        encoder=ConformerEncoder(
            width, width, num_blocks=encoder_layers, **layer_options, **conformer_options
        ),
        postencoder=None,
        decoder=TransformerDecoder(vocabulary_size, width, num_blocks=decoder_layers, **layer_options),
        ctc=CTC(vocabulary_size, width),
        joint_network=None,
        ctc_weight=0.3,
        lsm_weight=0.1,
        report_cer=False,
        report_wer=False,
    )
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)

    def train(_: object) -> float:
        for features, lengths, tokens, token_counts in torch.load(batches_path):
            text = tokens.masked_fill(torch.arange(tokens.shape[1]) >= token_counts[:, None], -1)
            with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
                loss, *_ = model(features.clone(), lengths, text, token_counts)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 5)
            optimizer.step()
            optimizer.zero_grad()
        return sum(parameter.numel() for parameter in model.parameters()) / 1e6

    return train
