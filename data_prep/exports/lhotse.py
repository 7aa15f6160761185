"""Exports Lhotse cuts. Translations are in `custom`, where Lhotse's speech translation dataset reads them."""

import gzip
import json
from collections.abc import Iterable
from typing import Any

from data_prep.exports.wav_files import Utterance
from data_prep.utils.output_directory import OutputDirectory
from st.audio.samples import SAMPLE_RATE
from st.utils.output_files import open_output_file


def write_split(split: str, utterances: Iterable[Utterance], output: OutputDirectory) -> None:
    """Write `utterances` to lhotse/cuts_SPLIT.jsonl.gz in `output`, without a timestamp."""
    path = output.claim_file(f"lhotse/cuts_{split}.jsonl.gz")
    with open_output_file(path) as file, gzip.GzipFile("", "wb", fileobj=file, mtime=0) as compressed:
        for utterance in utterances:
            compressed.write(json.dumps(_build_cut(utterance), ensure_ascii=False).encode() + b"\n")


def _build_cut(utterance: Utterance) -> dict[str, Any]:
    """Return `utterance` as the JSON object of a MonoCut with one supervision."""
    row, wav_file, start_s, duration_s = utterance
    common_fields = {"id": row.id, "duration": duration_s, "channel": 0}
    supervision = common_fields | {
        "recording_id": wav_file.id,
        "start": 0,
        "text": row.transcript,
        "language": row.source,
        "speaker": row.speaker or None,
        "custom": {"translated_text": row.translations},
    }
    recording = {
        "id": wav_file.id,
        "sources": [{"type": "file", "channels": [0], "source": wav_file.path}],
        "sampling_rate": SAMPLE_RATE,
        "num_samples": wav_file.sample_count,
        "duration": wav_file.duration_s,
    }
    return common_fields | {
        "start": start_s,
        "supervisions": [supervision],
        "recording": recording,
        "type": "MonoCut",
    }
