"""Exports a Kaldi data directory per split. Transcripts are in `text`, and translations in text.LANG."""

import re
from collections import defaultdict
from collections.abc import Iterable

from data_prep.exports.wav_files import Utterance
from data_prep.utils.output_directory import OutputDirectory
from data_prep.utils.unique_names import UniqueNames
from st.utils.output_files import write_output


def write_split(split: str, utterances: Iterable[Utterance], output: OutputDirectory) -> None:
    """Write `utterances` as the sorted tables of kaldi/SPLIT/ in `output`."""
    tables: dict[str, dict[str, str]] = defaultdict(dict)
    ids_by_speaker: dict[str, list[str]] = defaultdict(list)
    unique_ids = UniqueNames()
    for row, wav_file, start_s, duration_s in utterances:
        # Kaldi needs utterances to sort in their speakers' order. The dash sorts before any sanitized id.
        speaker, row_id = _sanitize_id(row.speaker), _sanitize_id(row.id)
        utterance_id = unique_ids.make_unique(f"{speaker}-{row_id}" if speaker else row_id)
        ids_by_speaker[speaker or utterance_id].append(utterance_id)
        tables["utt2spk"][utterance_id] = speaker or utterance_id
        tables["utt2lang"][utterance_id] = row.source
        tables["segments"][utterance_id] = f"{wav_file.id} {start_s:.5f} {start_s + duration_s:.5f}"
        tables["wav.scp"][wav_file.id] = wav_file.path
        tables["reco2dur"][wav_file.id] = str(wav_file.duration_s)
        texts = {"text": row.transcript} | {f"text.{lang}": text for lang, text in row.translations.items()}
        for file_name, text in texts.items():
            tables[file_name][utterance_id] = " ".join(text.split())
    if ids_by_speaker:
        tables["spk2utt"] = {speaker: " ".join(sorted(ids)) for speaker, ids in ids_by_speaker.items()}
    for file_name, table in tables.items():
        content = "".join(f"{key} {table[key]}\n" for key in sorted(table))
        write_output(output.claim_file(f"kaldi/{split}/{file_name}"), content)


def _sanitize_id(name: str) -> str:
    """Replace the special characters of `name`, because Kaldi's recipes pass ids through the shell."""
    return re.sub(r"[^\w.]", "_", name)
