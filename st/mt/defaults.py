"""The default translator for each language pair."""

from st.errors import PairError, Setting
from st.mt.published_scores import M2M100_MODEL, get_scores

PIVOT_LANGUAGE = "en"
MIN_BLEU = 5

# The leaderboards do not list T5. It is the only family of defaults that is tested with real weights.
T5_MODEL, T5_TARGETS = "google-t5/t5-base", ("de", "fr", "ro")

# M2M100's score for source→target is about BLEU(source→en) * BLEU(en→target) / this divisor.
_ESTIMATE_DIVISOR = 45


def select_default_translator(source: str, target: str) -> str:
    """Return the model with the best BLEU score for the pair. Raise `PairError` if it is below `MIN_BLEU`."""
    if source == "en" and target in T5_TARGETS:
        return T5_MODEL
    pair = source, target
    scores = {name: table[pair] for name, table in get_scores().items() if pair in table}
    scores.setdefault(M2M100_MODEL, estimate_m2m100_bleu(source, target))
    best_model = max(scores, key=scores.__getitem__)
    if scores[best_model] < MIN_BLEU:
        raise PairError(
            t"No default model translates {source}→{target}: give {Setting('mt')} one that does, "
            t"such as facebook/nllb-200-distilled-600M (non-commercial licence)."
        )
    return best_model


def estimate_m2m100_bleu(source: str, target: str) -> float:
    """Estimate M2M100's BLEU for the pair from its scores with English. Return 0 if either is not listed."""
    scores = get_scores()[M2M100_MODEL]
    into_english = scores.get((source, PIVOT_LANGUAGE), 0)
    return into_english * scores.get((PIVOT_LANGUAGE, target), 0) / _ESTIMATE_DIVISOR
