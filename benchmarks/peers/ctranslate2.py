"""Text translation with T5 in CTranslate2, in int8 with greedy search."""

from collections.abc import Callable

from ctranslate2 import Translator
from tokenizers import Tokenizer


def load_function(
    model_directory: str, prompt: str, *, inter_threads: int, intra_threads: int, max_batch_size: int
) -> Callable[[list[str]], list[str]]:
    """Return a function that translates a batch of texts, each prefixed with `prompt`."""
    tokenizer = Tokenizer.from_file(f"{model_directory}/tokenizer.json")
    model = Translator(
        model_directory, compute_type="int8", inter_threads=inter_threads, intra_threads=intra_threads
    )

    def translate(texts: list[str]) -> list[str]:
        tokens = [tokenizer.encode(prompt + text).tokens for text in texts]
        results = model.translate_batch(tokens, beam_size=1, max_batch_size=max_batch_size)
        return [
            tokenizer.decode(list(map(tokenizer.token_to_id, result.hypotheses[0]))) for result in results
        ]

    return translate
