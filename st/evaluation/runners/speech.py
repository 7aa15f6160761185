"""Synthesizes the speech output of a run, offline or on the simulated clock, as one file for each input."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import onnxruntime

from st.batch.vocoder import load_vocoder
from st.evaluation.data.run import Run, get_speech_file_name
from st.evaluation.runners.simulation import TimedEvent
from st.evaluation.runners.worker import TaskResult
from st.events import Spoken
from st.pipeline.config import SystemConfig
from st.tts.narrator import Narrator
from st.tts.phrasing import PhraseCollector
from st.tts.voice import Phrase, Voice, compute_voice_fingerprint, select_speakable_segments
from st.tts.voices import Voices
from st.utils.output_files import write_output


@dataclass(frozen=True)
class TextToSpeech:
    """The settings of the Piper voice that speaks text in `lang`."""

    lang: str
    voices: Sequence[str]
    seed: int

    def create_voice(self) -> Voice:
        """Return a newly seeded voice.

        Piper samples its output, so each run needs its own voice to be independent of the earlier runs.
        """
        onnxruntime.set_seed(self.seed)
        return Voices(self.voices).get(self.lang)

    def synthesize_texts(self, run: Run, texts: Sequence[str], output_directory: Path) -> list[Path]:
        """Write a WAV file for each of `texts`, the sentences of a `run` that has no speech of its own."""
        voice, files = self.create_voice(), _get_speech_paths(run, output_directory, len(texts))
        for text, file in zip(texts, files, strict=True):
            _synthesize_phrases([text], voice, file)
        return files


class RunSynthesizer:
    """Synthesizes the speech of a system's runs with `tts`, or with its vocoder if `tts` is None."""

    def __init__(self, config: SystemConfig, tts: TextToSpeech | None) -> None:
        self._tts, self._is_voice_used = tts, False
        self._voice = tts.create_voice() if tts else load_vocoder(config)
        self.provenance = (
            {"voice": compute_voice_fingerprint(self._voice) | {"seed": tts.seed}} if tts else {}
        )

    def synthesize_run(
        self, run: Run, results: Sequence[TaskResult], output_directory: Path
    ) -> tuple[Run, float]:
        """Write a WAV file for each of `results`. Return `run` with those files, and the seconds spent."""
        if self._tts and self._is_voice_used:
            self._voice = self._tts.create_voice()
        self._is_voice_used = True
        run.remove_record(output_directory)  # an earlier run.json lists the files that are replaced here
        files, outputs = _get_speech_paths(run, output_directory, len(results)), []
        start_s = time.perf_counter()
        for result, file in zip(results, files, strict=True):
            if run.live:
                sound_ms = narrate_events(result.timed_events, self._voice, file)
                outputs.append(replace(result.output, sound_ms=sound_ms))
            else:
                _synthesize_phrases(
                    select_speakable_segments(result.segments, self._voice), self._voice, file
                )
                outputs.append(result.output)
        return replace(run, outputs=outputs, speech_files=files), time.perf_counter() - start_s


def narrate_events(events: Iterable[TimedEvent], voice: Voice, file: Path) -> tuple[float, float] | None:
    """Speak `events` as a server would, and write the speech to `file`.

    Return when playback starts and ends, in ms from the input's start, or None if nothing is spoken. The
    speaking rate follows the clock without compute time, so the audio is the same on any machine.
    """
    collector, narrator, utterances, playback_starts_s = PhraseCollector(voice), Narrator(voice), [], []
    synthesis_end_s = playback_end_s = 0.0
    for event, processed_audio_s, elapsed_s in events:
        for phrase in collector.add_event(event):
            start_s = time.perf_counter()
            utterances.append(narrator.say(phrase, processed_audio_s))
            synthesis_end_s = max(synthesis_end_s, elapsed_s) + time.perf_counter() - start_s
            playback_starts_s.append(max(synthesis_end_s, playback_end_s))
            playback_end_s = playback_starts_s[-1] + utterances[-1].duration_s
    _write_wav(utterances, voice, file)
    if not utterances:
        return None
    end_s = playback_starts_s[-1] + _trim_trailing_silence(utterances[-1]).duration_s
    return round(1000 * playback_starts_s[0], 1), round(1000 * end_s, 1)


def _get_speech_paths(run: Run, output_directory: Path, count: int) -> list[Path]:
    directory = run.get_directory(output_directory) / "speech"
    return [directory / get_speech_file_name(index) for index in range(count)]


def _synthesize_phrases(phrases: Iterable[Phrase], voice: Voice, file: Path) -> None:
    _write_wav([voice.say(phrase) for phrase in phrases], voice, file)


def _write_wav(utterances: Iterable[Spoken], voice: Voice, file: Path) -> None:
    """Concatenate `utterances` into `file`."""
    joined = Spoken(voice.lang, "", voice.sample_rate, b"".join(spoken.audio for spoken in utterances))
    write_output(file, _trim_trailing_silence(joined).wav())


def _trim_trailing_silence(spoken: Spoken) -> Spoken:
    """Remove the pause that a narrator appends, keeping whole 16-bit samples."""
    audio = spoken.audio.rstrip(b"\0")
    return replace(spoken, audio=audio + bytes(len(audio) % 2))
