"""Byte-level BPE encoding from a vocabulary alone, whose token IDs are in the order of their merges.

The BPE model of `tokenizers` needs the list of merges, which a checkpoint with only vocab.json lacks. So only
the pre-tokenizer comes from that library.
"""

import math
from collections.abc import Mapping
from itertools import pairwise

from tokenizers.pre_tokenizers import ByteLevel


def encode_byte_level_bpe(ids: Mapping[str, int], text: str) -> list[int]:
    """Return the token IDs of `text`, always merging the adjacent pair that has the lowest ID in `ids`."""
    tokens = []
    for word, _ in ByteLevel(add_prefix_space=False).pre_tokenize_str(text):
        pieces = list(word)
        while ranks := [ids.get(first + second, math.inf) for first, second in pairwise(pieces)]:
            if min(ranks) == math.inf:
                break
            index = ranks.index(min(ranks))
            pieces[index : index + 2] = [pieces[index] + pieces[index + 1]]
        tokens += [ids[piece] for piece in pieces]
    return tokens
