"""Text-to-speech with one Piper voice."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnxruntime

from st.audio.samples import NO_SAMPLES, Samples, encode_pcm
from st.errors import VoiceError
from st.events import Spoken
from st.tts import phonemizers
from st.tts.voice import PEAK_AMPLITUDE, Phrase

_SILENCE_AMPLITUDE = 0.02  # relative to the peak
_SILENCE_MARGIN_S = 0.03  # the silence that is kept at each end


class Piper:
    """A `Voice` that reads text. Each phrase is synthesized entirely on the calling thread."""

    reads_text = True

    def __init__(self, lang: str, file: Path, fetch: bool = True) -> None:
        """Load the voice in `file`. Without `fetch`, its phonemizer's model must be cached already."""
        from piper_tts import PiperConfig, PiperVoice

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.enable_mem_pattern = 1, False
        with _report_load_errors(file, "copy it again, or upgrade piper-tts if the voice is newer"):
            config = PiperConfig.from_dict(json.loads(Path(f"{file}.json").read_bytes()))
        phonemizers.require_phonemizer(config.phoneme_type.value, file.stem)
        if config.phoneme_type.value == phonemizers.PINYIN:
            phonemizers.download_pinyin_model(file.stem, fetch)
        with _report_load_errors(file, "copy it again"):
            session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        self._piper = PiperVoice(session, config, download_dir=phonemizers.get_download_directory())
        self.lang, self.file, self.sample_rate = lang, file, config.sample_rate
        with _report_load_errors(file, "check its .onnx.json and the piper-tts installation"):
            list(self._piper.synthesize("1"))  # warms up the phonemizer, which loads on first use

    def say(self, text: Phrase, speed: float = 1.0, deterministic: bool = False) -> Spoken:
        """Synthesize `text` at `speed` times the normal rate, without leading or trailing silence.

        `deterministic` disables the model's sampling noise, so that equal texts give equal audio.
        """
        from piper_tts import SynthesisConfig

        # Less noise in the phoneme durations than Piper's default makes the speech more intelligible.
        settings = SynthesisConfig(length_scale=self._piper.config.length_scale / speed, noise_w_scale=0.3)
        if deterministic:
            settings.noise_scale = settings.noise_w_scale = 0.0
        text = text if isinstance(text, str) else text.text
        sanitized_text = re.sub(r"[\[\]]", " ", text)  # Piper would read [[…]] as phonemes
        try:
            chunks = [chunk.audio_float_array for chunk in self._piper.synthesize(sanitized_text, settings)]
        except Exception as error:  # its message is omitted, as it could quote the text
            raise VoiceError(f"The {self.lang} voice failed on a phrase ({type(error).__name__}).") from None
        samples = np.concatenate([NO_SAMPLES, *chunks]) if any(map(str.isalnum, text)) else NO_SAMPLES
        return Spoken(
            self.lang, text, self.sample_rate, encode_pcm(PEAK_AMPLITUDE * self._trim_silence(samples))
        )

    def _trim_silence(self, samples: Samples) -> Samples:
        audible_indices, margin = (
            np.flatnonzero(np.abs(samples) > _SILENCE_AMPLITUDE),
            round(_SILENCE_MARGIN_S * self.sample_rate),
        )
        return (
            samples[max(0, audible_indices[0] - margin) : audible_indices[-1] + margin]
            if len(audible_indices)
            else NO_SAMPLES
        )


@contextmanager
def _report_load_errors(file: Path, advice: str) -> Iterator[None]:
    """Convert any exception to a `VoiceError` that names `file`, the cause and `advice`."""
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no other base
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"
        raise VoiceError(f"{file.name} does not load as a Piper voice ({cause}): {advice}.") from error
