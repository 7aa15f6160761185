"""Fits or loads a codebook, and adds to each row the units of its speech."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cache
from itertools import zip_longest
from pathlib import Path

import numpy as np

from data_prep.synthetic.derived_manifests import resolve_manifest_paths, write_derived_manifests
from data_prep.units.codebook import CODEBOOK_FILE, Codebook
from data_prep.units.config import ClusteringConfig, UnitExtractionConfig
from st.audio.samples import SAMPLE_RATE, Samples
from st.audio.spans import read_spans
from st.errors import AudioError, ConfigError, DataError, Setting
from st.languages import parse_language
from st.manifest import (
    UNIT_S,
    Row,
    find_manifests,
    fingerprint_manifest,
    group_by_recording,
    is_training_split,
    read_manifest,
)
from st.models.checkpoint import Checkpoint, find_checkpoint
from st.utils.progress import create_progress_bars
from st.utils.workers import count_usable_cores, map_in_threads

_MIN_DURATION_S, _MAX_DURATION_S = 2 * UNIT_S, 30
_MIN_SAMPLE_CLIPS, _SAMPLE_FRAMES_PER_CLIP = 100, 200  # in the sample for k-means

type _Encoder = Callable[[Samples], np.ndarray]
type _EncoderLoader = Callable[[], _Encoder]

log = logging.getLogger(__name__)


def extract_units(config: UnitExtractionConfig) -> None:
    """Write the codebook and the manifests with units to `config.output`, unless they are up to date.

    Raises `ConfigError` if other manifests there need a codebook that this would replace.
    """
    lang, output, manifests = parse_language(config.target), config.output, find_manifests(*config.data)
    if not any(row.get_speech(lang) for manifest in manifests for row in read_manifest(manifest)):
        raise DataError(
            t"No row has {lang} speech: check {Setting('target')}, or make it with `st synthesise`."
        )
    previous = Codebook.read(output) if (output / CODEBOOK_FILE).exists() else None
    other_manifests = sorted(set(output.glob("*.jsonl")) - set(resolve_manifest_paths(manifests, output)))
    if isinstance(config.codebook, Path):
        codebook, load_encoder = _load_codebook(config.codebook, config)
    else:
        codebook, load_encoder = _fit_codebook(manifests, lang, config.codebook, config, previous)
    if previous and previous.name != codebook.name and other_manifests:
        raise ConfigError(
            t"{other_manifests[0]} needs the codebook in {output}: "
            t"give {Setting('codebook', output)}, or another {Setting('output')}."
        )
    if not (previous and previous.name == codebook.name and previous.provenance == codebook.provenance):
        codebook.save(output)

    def generate_rows(input_path: Path, _manifest: Path) -> Iterator[Row]:
        for row, frames in _encode_rows(read_manifest(input_path), lang, load_encoder(), input_path.name):
            units = {other_lang: units for other_lang, units in row.units.items() if other_lang != lang}
            if frames is not None:
                units[lang] = codebook.quantize_frames(frames)
            yield replace(row, units=units)

    write_derived_manifests(
        manifests, output, ["units", lang, codebook.name], generate_rows, fingerprint_manifest
    )


def _load_codebook(path: Path, config: UnitExtractionConfig) -> tuple[Codebook, _EncoderLoader]:
    """Return the codebook at `path` and a loader of its encoder, whose weights must be unchanged."""
    codebook = Codebook.read(path)
    checkpoint = _find_encoder_checkpoint(config.encoder or codebook.provenance["encoder"])
    if checkpoint.revision != codebook.provenance["revision"]:
        raise ConfigError(
            t"{path} was not made with these weights of {checkpoint.name}: check {Setting('encoder')}."
        )
    return codebook, _create_encoder_loader(checkpoint, codebook.provenance["layer"], config.device)


def _fit_codebook(
    manifests: Sequence[Path],
    lang: str,
    clustering: ClusteringConfig,
    config: UnitExtractionConfig,
    previous: Codebook | None,
) -> tuple[Codebook, _EncoderLoader]:
    """Return a codebook for the training splits of `manifests`, and a loader of its encoder.

    That is `previous` if it has the same provenance. A codebook stores its own inputs, so it has no cache
    record.
    """
    checkpoint = _find_encoder_checkpoint(config.encoder)
    load_encoder = _create_encoder_loader(checkpoint, clustering.layer, config.device)
    training_manifests = [manifest for manifest in manifests if is_training_split(manifest.stem)] or manifests
    provenance = {
        "encoder": checkpoint.name,
        "revision": checkpoint.revision,
        "lang": lang,
        **asdict(clustering),
        "data": list(map(fingerprint_manifest, training_manifests)),
    }
    if previous and previous.provenance == provenance:
        return previous, load_encoder
    frames = _sample_frames(training_manifests, lang, clustering, load_encoder())
    return Codebook.fit_kmeans(frames, clustering.size, clustering.seed, provenance), load_encoder


def _find_encoder_checkpoint(name: str | None) -> Checkpoint:
    if not name:
        raise ConfigError(
            t"Give {Setting('encoder')}, such as facebook/hubert-base-ls960, "
            t"or an earlier {Setting('codebook')}."
        )
    return find_checkpoint(name, Setting("encoder"), needs_tokenizer=False)


def _create_encoder_loader(checkpoint: Checkpoint, layer: int, device: str | None) -> _EncoderLoader:
    """Return a function that loads the encoder once, so that an up-to-date run never imports torch."""

    @cache
    def load_encoder() -> _Encoder:
        from data_prep.units.encoder import SpeechEncoder

        return SpeechEncoder(checkpoint, layer, device)

    return load_encoder


def _sample_frames(
    manifests: Sequence[Path], lang: str, clustering: ClusteringConfig, encoder: _Encoder
) -> np.ndarray:
    """Return random encoder frames for k-means, [count, d_model], from one random clip per unit or more."""

    def iter_speech_rows() -> Iterator[Row]:
        return (row for manifest in manifests for row in read_manifest(manifest) if row.get_speech(lang))

    rng, row_count = np.random.default_rng(clustering.seed), sum(1 for _ in iter_speech_rows())
    sampled_indices = set(rng.permutation(row_count)[: max(clustering.size, _MIN_SAMPLE_CLIPS)])
    if not sampled_indices:
        raise DataError(
            t"The training splits have no {lang} speech: give one that has, or a {Setting('codebook')}."
        )
    rows = (row for index, row in enumerate(iter_speech_rows()) if index in sampled_indices)
    clips = (frames for _, frames in _encode_rows(rows, lang, encoder, "the sample") if frames is not None)
    return np.concatenate([rng.permutation(frames)[:_SAMPLE_FRAMES_PER_CLIP] for frames in clips])


def _encode_rows(
    rows: Iterable[Row], lang: str, encoder: _Encoder, description: str
) -> Iterator[tuple[Row, np.ndarray | None]]:
    """Yield each row with the encoder frames of its `lang` speech, or with None if it has no usable speech.

    `description` names the rows in messages. Raises `DataError` if there is speech, but none is usable.
    """

    def encode_row(
        item: tuple[Row, Samples | AudioError | None],
    ) -> tuple[Row, np.ndarray | AudioError | None]:
        row, samples = item
        if not isinstance(samples, np.ndarray):
            return row, samples
        if not _MIN_DURATION_S <= len(samples) / SAMPLE_RATE <= _MAX_DURATION_S:
            return row, AudioError(f"Its duration is not between {_MIN_DURATION_S} and {_MAX_DURATION_S} s.")
        return row, encoder(samples)

    first_error, error_count, encoded_count = "", 0, 0
    with create_progress_bars() as progress:
        bar = progress.add_task("Extracting units", total=None)
        for row, frames in map_in_threads(encode_row, _read_speech(rows, lang), count_usable_cores()):
            if isinstance(frames, AudioError):
                first_error, error_count, frames = first_error or f"{row.id}: {frames}", error_count + 1, None
            encoded_count += frames is not None
            progress.advance(bar)
            yield row, frames
    if error_count and not encoded_count:
        raise DataError(f"No {lang} speech of {description} can be used. {first_error}")
    if error_count:
        log.warning("Rows of %s that get no units: %d, such as %s", description, error_count, first_error)


def _read_speech(rows: Iterable[Row], lang: str) -> Iterator[tuple[Row, Samples | AudioError | None]]:
    """Yield each row with its `lang` speech: the samples, the error in reading them, or None."""
    for recording_rows in group_by_recording(rows, lang):
        spans = [span for row in recording_rows if (span := row.get_speech(lang))]
        yield from zip_longest(recording_rows, read_spans(spans))
