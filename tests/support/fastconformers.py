"""Small FastConformer models with random weights, saved in the published layout."""

import json
import string

import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers

from st.models.fastconformer import EUROPEAN_LANGUAGES

MEL_BINS = 128
PROMPTS = {"en-US": 0, "en": 0, "de-DE": 5, "pt-BR": 2, "pt-PT": 3, "pt": 3, "auto": 7}
CANARY_TOKENS = (
    "endoftext startofcontext startoftranscript emo:undefined pnc noitn notimestamp nodiarize".split()
)
ENCODER = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 96,
    "num_mel_bins": MEL_BINS,
    "subsampling_conv_channels": 8,
}
STREAMING_ENCODER = ENCODER | {"sliding_window": 15, "default_num_lookahead_tokens": 6, "scale_input": False}
# For each family: its class, its encoder's config, and the rest of its config.
TRANSDUCERS = {
    "tdt": (
        hf.ParakeetForTDT,
        ENCODER | {"attention_bias": False, "convolution_bias": False, "scale_input": False},
        {},
    ),
    "rnnt": (hf.ParakeetForRNNT, ENCODER, {}),
    "nemotron": (hf.NemotronAsrStreamingForRNNT, STREAMING_ENCODER, {}),
    "nemotron with prompts": (
        hf.Nemotron3_5AsrForRNNT,
        STREAMING_ENCODER,
        {"num_prompts": 8, "prompt_intermediate_size": 48, "default_prompt_id": 7},
    ),
}


def save_transducer(family, directory):
    """Save a model of `family`, a key of `TRANSDUCERS`, and return it as transformers has it."""
    model_class, encoder_config, options = TRANSDUCERS[family]
    vocab_size = _save_tokenizer(directory, [], ["<blank>"])
    config = model_class.config_class(
        vocab_size=vocab_size,
        blank_token_id=vocab_size - 1,
        decoder_hidden_size=32,
        max_symbols_per_step=3,
        encoder_config=encoder_config,
        **options,
    )
    model = _create_random_model(model_class, config)
    model.generation_config.decoder_start_token_id = config.blank_token_id
    model.generation_config.suppress_tokens = list(range(vocab_size, model.joint.head.out_features)) or None
    model.joint.head.bias.data[0] = -100  # <unk>, which only st suppresses
    # transformers does not limit a TDT's tokens for one frame, so it loops without more blanks.
    model.joint.head.bias.data[config.blank_token_id] += 1.5 if family == "tdt" else 0.8
    model.save_pretrained(directory)
    processor = {"prompt_dictionary": PROMPTS, "supported_num_lookahead_tokens": [6, 1, 0, 13]}
    (directory / "processor_config.json").write_text(json.dumps(processor))
    return model


def save_canary(directory):
    """Save a Canary, and return it as transformers has it."""
    vocab_size = _save_tokenizer(
        directory, [f"<|{name}|>" for name in (*CANARY_TOKENS, *EUROPEAN_LANGUAGES)], []
    )
    decoder = {"vocab_size": vocab_size, "hidden_size": 64, "num_hidden_layers": 2, "intermediate_size": 80}
    decoder |= {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 32}
    config = hf.CanaryConfig(
        vocab_size=vocab_size, encoder_config=ENCODER | {"scale_input": False}, decoder_config=decoder
    )
    model = _create_random_model(hf.CanaryForConditionalGeneration, config)
    model.save_pretrained(directory)
    return model


def _save_tokenizer(directory, first_tokens, last_tokens):
    """Save a tokenizer of single letters between those special tokens, and return its size."""
    letters = [prefix + letter for prefix in ("", "▁") for letter in string.ascii_lowercase]
    pieces = ["<unk>", *first_tokens, *letters, *last_tokens]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=0))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.add_special_tokens(["<unk>", *first_tokens, *last_tokens])
    directory.mkdir(exist_ok=True)
    tokenizer.save(str(directory / "tokenizer.json"))
    return len(pieces)


def _create_random_model(model_class, config):
    """Give every tensor a value that matters: transformers initializes biases and norms to constants."""
    torch.manual_seed(0)
    model = model_class(config).eval()
    for name, tensor in model.state_dict().items():
        if tensor.dim() > 1:
            tensor.normal_(0, 1 if "embed" in name else tensor[0].numel() ** -0.5)
        elif name.endswith(("running_var", "weight")):
            tensor.uniform_(0.5, 1.5)
        elif tensor.dim():
            tensor.normal_(0, 0.1)
    return model
