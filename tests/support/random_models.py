"""Small models with random weights, saved by transformers in each family's published layout."""

import json
import shutil

import sentencepiece
import torch
import transformers as hf
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES

from st.models.checkpoint import find_checkpoint

CORPUS = """Good morning, and welcome to the meeting. Today we will talk about the new library in the city.
The building opens in the spring, and everyone can borrow books there. Guten Morgen und herzlich willkommen.
Heute sprechen wir über die neue Schule in unserer Stadt. Vielen Dank, dass Sie alle gekommen sind.""".split(
    ". "
)
SIZES = {
    "d_model": 64,
    "encoder_layers": 4,
    "decoder_layers": 3,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 96,
    "decoder_ffn_dim": 256,
}


def _train_sentencepiece(file, size, model_type="unigram"):
    """Save a SentencePiece model as `file`, and return its pieces without the special ones."""
    with file.open("wb") as model:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(CORPUS),
            model_writer=model,
            vocab_size=size,
            model_type=model_type,
            minloglevel=2,
        )
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(file))
    return [pieces.id_to_piece(token) for token in range(3, len(pieces))]


def _write_vocabulary(file, pieces):
    """Save the distinct `pieces` with consecutive IDs as JSON, and return their count."""
    unique = dict.fromkeys(pieces)
    file.write_text(json.dumps({piece: token for token, piece in enumerate(unique)}))
    return len(unique)


def _create_random_model(model_class, config, text_token_count=None):
    """Return a model whose biases and norms are random too, so that a wrong key mapping is detected."""
    torch.manual_seed(1)
    model = model_class(config).eval()
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if tensor.ndim == 1 or name == "final_logits_bias":
                tensor += 0.1 * torch.randn_like(tensor)
                tensor *= torch.randn_like(tensor).sign()  # otherwise a tied output layer repeats its input
            elif "out_proj" in name:  # otherwise the attention output dominates, and one token repeats
                tensor *= 0.2
        if text_token_count:
            model.get_output_embeddings().weight[text_token_count:] *= 0.1  # suppresses the language tokens
    return model


def save_marian(directory, target_tokens=(), separate=False):
    """Save a model in the layout of Opus-MT: pickled weights, and the padding token last."""
    source, target = (
        _train_sentencepiece(directory / "source.spm", 60),
        _train_sentencepiece(directory / "target.spm", 70, "bpe"),
    )
    size = _write_vocabulary(
        directory / "vocab.json", ["</s>", "<unk>", *target_tokens, *target, *source, "<pad>"]
    )
    ids = json.loads((directory / "vocab.json").read_text())
    _write_vocabulary(directory / "target_vocab.json", ["</s>", "<unk>", *list(ids)[-2:1:-1], "<pad>"])
    files = [
        str(directory / name) for name in ("source.spm", "target.spm", "vocab.json", "target_vocab.json")
    ]
    target_lang = "mul" if target_tokens else "es"
    tokenizer = hf.MarianTokenizer(
        *files, source_lang="en", target_lang=target_lang, separate_vocabs=separate
    )
    tokenizer.save_pretrained(directory)
    config = hf.MarianConfig(
        **SIZES,
        vocab_size=size,
        decoder_vocab_size=size,
        share_encoder_decoder_embeddings=not separate,
        pad_token_id=size - 1,
        decoder_start_token_id=size - 1,
        activation_function="swish",
        scale_embedding=True,
        init_std=0.2,
    )
    model = _create_random_model(hf.MarianMTModel, config)
    model.config.save_pretrained(directory)
    torch.save(model.state_dict(), directory / "pytorch_model.bin")
    return directory


def save_m2m100(directory):
    pieces = _train_sentencepiece(directory / "sentencepiece.bpe.model", 70, "bpe")
    size = _write_vocabulary(directory / "vocab.json", ["<s>", "<pad>", "</s>", "<unk>", *pieces[::-1]])
    hf.M2M100Tokenizer(directory / "vocab.json", directory / "sentencepiece.bpe.model").save_pretrained(
        directory
    )
    config = hf.M2M100Config(**SIZES, vocab_size=size + 108, init_std=0.2)
    _create_random_model(hf.M2M100ForConditionalGeneration, config, size).save_pretrained(
        directory, max_shard_size="200KB"
    )
    return directory


def save_nllb(directory):
    _train_sentencepiece(directory / "sentencepiece.bpe.model", 70, "bpe")
    tokenizer = hf.NllbTokenizer.from_pretrained(directory, extra_special_tokens=FAIRSEQ_LANGUAGE_CODES)
    tokenizer.save_pretrained(directory)
    config = hf.M2M100Config(**SIZES, vocab_size=len(tokenizer), init_std=0.2)
    _create_random_model(hf.M2M100ForConditionalGeneration, config, 70).save_pretrained(directory)
    return directory


def save_distilled_whisper(directory):
    """Save a Whisper with 128 mel bins and a shallow decoder, which lists its teacher's alignment heads."""
    tiny = find_checkpoint("tiny").directory
    config = hf.WhisperConfig.from_pretrained(tiny, **SIZES, num_mel_bins=128, init_std=0.2)
    _create_random_model(hf.WhisperForConditionalGeneration, config).save_pretrained(directory)
    for name in ("tokenizer.json", "tokenizer_config.json", "generation_config.json"):
        shutil.copyfile(tiny / name, directory / name)
    return directory
