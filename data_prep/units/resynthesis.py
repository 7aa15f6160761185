"""Resynthesizes speech from units, into files named as the evaluation of speech hypotheses expects."""

import logging

import torch

from data_prep.units.config import ResynthesisConfig
from st.errors import DataError, Setting
from st.events import Spoken
from st.manifest import Row, list_manifest_inputs, read_manifest
from st.models.checkpoint import find_checkpoint
from st.tts.vocoder import Vocoder
from st.utils.output_files import ProtectedInputs, write_output
from st.utils.progress import create_progress_bars
from st.utils.workers import count_usable_cores, map_in_threads

log = logging.getLogger(__name__)


def resynthesize_speech(config: ResynthesisConfig) -> None:
    """Write INDEX_pred.wav to `config.output` for each row. A row without units gets an empty clip.

    Raises `DataError` if the manifest's units are not from the vocoder's codebook.
    """
    manifest = config.data
    ProtectedInputs(list_manifest_inputs([manifest])).check_outputs(config.output.glob("*_pred.wav"))
    torch.set_num_threads(1)
    vocoder = Vocoder(find_checkpoint(config.vocoder, Setting("vocoder"), needs_tokenizer=False))
    lang = vocoder.lang
    codebooks = {row.units[lang].codebook for row in read_manifest(manifest) if lang in row.units}
    if codebooks != {vocoder.design.codebook}:
        raise DataError(
            t"{manifest} lacks the {lang} units that {config.vocoder} was trained on: "
            t"run `st units` with the vocoder's {Setting('codebook')}."
        )

    def synthesize_wav(row: Row) -> bytes:
        units = row.units[lang].ids if lang in row.units else ()
        return Spoken(lang, "", vocoder.sample_rate, vocoder.synthesize_pcm(units)).wav()

    with create_progress_bars() as progress:
        wavs = map_in_threads(synthesize_wav, read_manifest(manifest), count_usable_cores())
        for index, wav in enumerate(progress.track(wavs, description="Synthesizing")):
            write_output(config.output / f"{index}_pred.wav", wav)
    log.info("Saved the speech in %s.", config.output)
