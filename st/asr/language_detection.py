"""Chooses each segment's language. A few words are weak evidence, and do not change the language."""

from collections.abc import Collection, Mapping

_CONFIDENT_PROBABILITY = 0.8
SHORT_SPEECH_S = 1.5  # less voiced audio than this is only a few words
_DETECTION_TIMEOUT_S = 4.0  # of voiced audio: live captions wait no longer for a confident detection
_MAX_PRIOR_ODDS = 50  # in a long segment, the prior language loses to one that is this much more probable


def restrict_languages(probabilities: Mapping[str, float], languages: Collection[str]) -> Mapping[str, float]:
    """Renormalize `probabilities` over `languages`, unless it has none of them."""
    candidates = {
        lang: probability + 1e-30 for lang, probability in probabilities.items() if lang in languages
    }
    total = sum(candidates.values())
    return {lang: probability / total for lang, probability in candidates.items()} or probabilities


def get_confident_language(probabilities: Mapping[str, float], voiced_s: float) -> str | None:
    """Return the most probable language if no prior could outweigh it, given `voiced_s` seconds of speech."""
    best = max(probabilities, key=probabilities.__getitem__)
    is_confident = probabilities[best] >= _CONFIDENT_PROBABILITY and voiced_s >= SHORT_SPEECH_S
    return best if is_confident else None


def is_conclusive(probability: float, is_supported: bool, voiced_s: float, is_closed: bool) -> bool:
    """Return whether a small model's detection can stand, or a larger model should be asked.

    Its best language has `probability`, and `is_supported` if the larger model need not recognize it anyway.
    """
    if voiced_s < SHORT_SPEECH_S:  # the prior decides
        return True
    if probability >= _CONFIDENT_PROBABILITY:
        return is_supported
    return not is_closed and voiced_s < _DETECTION_TIMEOUT_S  # more audio will come


def choose_language(
    probabilities: Mapping[str, float], voiced_s: float, prior_lang: str | None, is_closed: bool
) -> str | None:
    """Return a segment's language, or None if the open segment should first get more audio.

    `prior_lang` is the last language that was detected with confidence.
    """
    best = max(probabilities, key=probabilities.__getitem__)
    if get_confident_language(probabilities, voiced_s) or best == prior_lang:
        return best
    if not is_closed and voiced_s < _DETECTION_TIMEOUT_S:
        return None
    is_short = voiced_s < SHORT_SPEECH_S
    if prior_lang and (is_short or probabilities[prior_lang] >= probabilities[best] / _MAX_PRIOR_ODDS):
        return prior_lang
    # At the very start, an improbable detection from a word or two is not worth downloading a translator.
    return "en" if "en" in probabilities and is_short and probabilities[best] < 0.5 else best
