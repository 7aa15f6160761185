"""Synthesizes speech for text rows. A manifest's clips are stored as FLAC in one archive next to it."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import soundfile

from data_prep.synthetic import espeak
from data_prep.synthetic.config import SynthesisConfig
from data_prep.synthetic.derived_manifests import resolve_manifest_paths, write_derived_manifests
from st.audio.samples import SAMPLE_RATE, SampleConverter
from st.audio.spans import Span
from st.errors import DataError, Setting, VoiceError
from st.events import Spoken
from st.languages import parse_language
from st.manifest import Row, find_manifests, list_manifest_inputs, read_manifest
from st.tts.voices import Voices
from st.utils.output_files import ProtectedInputs, open_output_file
from st.utils.progress import create_progress_bars
from st.utils.workers import count_usable_cores, map_in_threads

_SOURCE_PADDING_S, _TARGET_PADDING_S = 0.3, 0.05  # of silence at each end of a clip
_ARCHIVE_SUFFIX = ".flacs"

# Maps an input row to its output rows, each with its new speech, or with None if it needs none.
type _RowSynthesizer = Callable[[Row], list[tuple[Row, Spoken | None]]]


class _EncodedClip(NamedTuple):
    lang: str
    duration_s: float
    flac: bytes


def synthesize_speech(config: SynthesisConfig) -> None:
    """Write manifests with speech for the text in `config.target`, or else for the transcripts."""
    if config.target:
        _synthesize_targets(config, parse_language(config.target))
    else:
        _synthesize_sources(config)


def _synthesize_sources(config: SynthesisConfig) -> None:
    """Synthesize each transcript that has no speech, with a random voice and speed for each output row."""
    espeak.check_variants(config.variants)
    piper_voices = {name: Voices(name) for name in config.voices}

    def synthesize_row(row: Row) -> list[tuple[Row, Spoken | None]]:
        if row.audio or row.features or not row.transcript:
            return [(row, None)]
        row_ids = (
            [row.id] if config.copies == 1 else [f"{row.id}-{index + 1}" for index in range(config.copies)]
        )
        results: list[tuple[Row, Spoken | None]] = []
        for row_id in row_ids:
            rng = Random(f"{config.seed} {row_id} {row.transcript}")
            if piper_voices:
                speaker, speech = _synthesize_with_piper(row, piper_voices, rng)
            else:
                speaker, speech = espeak.synthesize_transcript(row, config.variants, rng)
            results.append((replace(row, id=row_id, speaker=speaker), speech))
        return results

    settings = ["sources", config.voices, config.variants, config.copies, config.seed]
    _write_manifests(config, settings, synthesize_row, _SOURCE_PADDING_S)


def _synthesize_targets(config: SynthesisConfig, lang: str) -> None:
    """Synthesize each text in `lang` that has no speech, in one deterministic voice, as in CVSS-C."""
    voices = Voices(config.voices)
    if config.voices and lang not in voices.chosen:
        raise _create_missing_voice_error(lang)
    if not any(row.get_text(lang) for path in find_manifests(*config.data) for row in read_manifest(path)):
        raise DataError(t"No row has {lang} text to synthesize: check {Setting('target')}.")

    def synthesize_row(row: Row) -> list[tuple[Row, Spoken | None]]:
        needs_speech = row.get_text(lang) and not row.get_speech(lang)
        return [(row, voices.get(lang).say(row.get_text(lang), deterministic=True) if needs_speech else None)]

    _write_manifests(config, ["targets", config.voices, lang], synthesize_row, _TARGET_PADDING_S)


def _write_manifests(
    config: SynthesisConfig, settings: object, synthesize_row: _RowSynthesizer, padding_s: float
) -> None:
    """Write a manifest and an audio archive for each input. `settings` is part of their cache key."""

    def synthesize_clips(row: Row) -> list[tuple[Row, _EncodedClip | None]]:
        return [
            (output_row, _encode_clip(speech, padding_s) if speech and speech.audio else None)
            for output_row, speech in synthesize_row(row)
        ]

    def generate_rows(input_path: Path, manifest: Path) -> Iterator[Row]:
        archive_path = manifest.absolute().with_suffix(_ARCHIVE_SUFFIX)
        with open_output_file(archive_path) as archive, create_progress_bars() as progress:
            bar = progress.add_task(f"Synthesizing {manifest.stem}", total=None)
            results = map_in_threads(synthesize_clips, read_manifest(input_path), count_usable_cores())
            for row, clip in chain.from_iterable(results):
                if clip:
                    offset_and_size = archive.tell(), archive.write(clip.flac)
                    span = Span(str(archive_path), 0, clip.duration_s, packed=offset_and_size)
                    row = row.with_speech(clip.lang, span)
                progress.advance(bar)
                yield row

    input_paths = find_manifests(*config.data)
    archive_paths = [
        path.with_suffix(_ARCHIVE_SUFFIX) for path in resolve_manifest_paths(input_paths, config.output)
    ]
    ProtectedInputs(list_manifest_inputs(input_paths)).check_outputs(archive_paths)
    write_derived_manifests(input_paths, config.output, ["synthesise", settings], generate_rows)


def _synthesize_with_piper(row: Row, voices: dict[str, Voices], rng: Random) -> tuple[str, Spoken]:
    """Return a speaker name and the speech for the transcript of `row`, in a random one of `voices`."""
    candidates = [name for name, voice in voices.items() if row.source in voice.chosen]
    if not candidates:
        raise _create_missing_voice_error(row.source)
    name = rng.choice(candidates)
    return Path(name).stem, voices[name].get(row.source).say(row.transcript, rng.uniform(0.85, 1.15))


def _create_missing_voice_error(lang: str) -> VoiceError:
    return VoiceError(t"None of the voices speaks {lang}: add a {Setting('voices')} for it.")


def _encode_clip(speech: Spoken, padding_s: float) -> _EncodedClip:
    """Add `padding_s` of silence to each end of `speech`, resample it to 16 kHz, and encode it as FLAC."""
    silence = bytes(2 * round(padding_s * speech.sample_rate))  # 16-bit samples
    samples = SampleConverter(speech.sample_rate).convert(silence + speech.audio + silence)
    soundfile.write(flac := io.BytesIO(), np.clip(samples, -1, 1), SAMPLE_RATE, "PCM_16", format="FLAC")
    return _EncodedClip(speech.lang, len(samples) / SAMPLE_RATE, flac.getvalue())
