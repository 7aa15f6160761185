"""Builds the recognizer of a system from the `model` setting."""

from st.asr import defaults
from st.asr.base import Recognizer, RecognizerSettings
from st.asr.lazy import LazyRecognizer
from st.asr.registry import load_single_recognizer
from st.asr.routing import Members, RoutingRecognizer

_DEFAULT_LIMITS = (
    "The default recognizer translates only into English, and from English into 24 European languages"
)


def load_recognizer(name: str | None, settings: RecognizerSettings) -> Recognizer:
    """Load the model `name`. Without one, return the default recognizer, whose models load on first use.

    If the model has several languages but cannot detect them, Whisper does so, and transcribes the others.
    """
    if not name:
        return _create_default_recognizer(settings)
    recognizer = load_single_recognizer(name, settings)
    capabilities = recognizer.capabilities
    if capabilities.detects_language or len(capabilities.languages) == 1:
        return recognizer
    specialist = LazyRecognizer(name, settings, capabilities.text_pairs, loaded=recognizer)
    members = Members(_create_whisper(settings, translates=False), specialist, _create_detector(settings))
    routing = RoutingRecognizer(recognizer.name, members, recognizer.describe_pairs(), uses_prompts=False)
    routing.checkpoints, routing.is_cacheable = recognizer.checkpoints, recognizer.is_cacheable
    return routing


def _create_default_recognizer(settings: RecognizerSettings) -> Recognizer:
    name = defaults.DEFAULT_TRANSCRIBERS.get(settings.hardware.device)
    members = Members(
        generalist=_create_whisper(settings, translates=True),
        specialist=LazyRecognizer(name, settings, defaults.EUROPEAN_TRANSCRIPT_PAIRS) if name else None,
        detector=_create_detector(settings) if name else None,
        direct_only=LazyRecognizer(defaults.DIRECT_FROM_ENGLISH, settings, defaults.FROM_ENGLISH_PAIRS),
    )
    return RoutingRecognizer("The default recognizer", members, _DEFAULT_LIMITS, uses_prompts=True)


def _create_whisper(settings: RecognizerSettings, translates: bool) -> LazyRecognizer:
    """Return the default Whisper, for transcripts and, if it `translates`, for translations into English."""
    device = settings.hardware.device
    languages = defaults.get_whisper_languages(device)
    pairs = {(lang, output) for lang in languages for output in (lang, "en" if translates else lang)}
    return LazyRecognizer(defaults.DEFAULT_WHISPERS[device], settings, pairs)


def _create_detector(settings: RecognizerSettings) -> LazyRecognizer:
    return LazyRecognizer(defaults.LANGUAGE_DETECTOR, settings, pairs=())
