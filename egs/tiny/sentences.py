"""Writes sentences.tsv: German from a small grammar, and English translations that move the verb."""

import random
from itertools import product
from pathlib import Path

GERMAN_TEMPLATE = "{adverb} hat {subject} {number} {adjective} {object} {verb}."
ENGLISH_TEMPLATE = "{adverb} {subject} {verb} {number} {adjective} {object}."
SLOT_NAMES = ("adverb", "subject", "number", "adjective", "object", "verb")
# The alternatives for each slot, as German/English pairs. An underscore stands for a space.
SLOTS = [
    "Heute/Today Gestern/Yesterday Danach/Afterwards Leider/Unfortunately",
    "Anna/Anna Paul/Paul Oma/Grandma niemand/nobody jemand/somebody",
    "zwei/two drei/three vier/four sieben/seven hundert/a_hundred",
    "rote/red blaue/blue kleine/small schwere/heavy alte/old",
    "Äpfel/apples Bücher/books Stühle/chairs Lampen/lamps Tassen/cups Fische/fish",
    "gekauft/bought gesehen/saw gemalt/painted verloren/lost bestellt/ordered",
]
SENTENCE_COUNT = 900


def generate_sentence_pairs() -> list[tuple[str, str]]:
    """Return `SENTENCE_COUNT` distinct (German, English) pairs, which are the same on every run."""
    slots = [[word.replace("_", " ").split("/") for word in slot.split()] for slot in SLOTS]
    pairs = []
    for words in random.Random(0).sample(list(product(*slots)), SENTENCE_COUNT):
        german, english = (dict(zip(SLOT_NAMES, side, strict=True)) for side in zip(*words, strict=True))
        pairs.append((GERMAN_TEMPLATE.format_map(german), ENGLISH_TEMPLATE.format_map(english)))
    return pairs


if __name__ == "__main__":
    lines = ["de\ten", *map("\t".join, generate_sentence_pairs())]
    Path(__file__).with_suffix(".tsv").write_text("\n".join(lines) + "\n", "utf-8")
