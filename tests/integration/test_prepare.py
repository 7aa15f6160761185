"""`st prepare`, from a corpus to its output directory."""

import json
import os
import sys
from itertools import product

import numpy as np
import pytest
import sentencepiece

from data_prep.corpora import read_corpus
from st.audio.features import compute_log_mel
from st.audio.spans import read_spans
from st.errors import ConfigError, DataError
from tests.support.corpora import (
    format_tsv,
    generate_tone,
    measure_pitch_hz,
    read_drop_reasons,
    read_dropped_rows,
    read_file_tree,
    run_preparation,
    use_thread_workers,
    write_files,
)
from tests.support.recordings import write_audio

HEADINGS = ("id", "split", "speaker", "audio", "start", "end", "de", "en")
GERMAN, ENGLISH = "Das Wetter ist heute wirklich sehr schön", "The weather is really very nice today"


@pytest.fixture(autouse=True)
def thread_workers():
    with use_thread_workers():
        yield


def prepare_table(directory, *rows, headings=HEADINGS, **settings):
    """Prepare a table of `rows` without audio checks, and return the rows of each split."""
    corpus = write_files(directory, {"a.tsv": format_tsv(headings, *rows)}) / "a.tsv"
    return run_preparation(
        corpus, directory / "out", **{"source": "de", "skip_audio_checks": True} | settings
    )


def list_ids(rows):
    return [row.id for row in rows]


def test_each_filter_drops_training_rows_and_reports_the_reason(tmp_path, capsys):
    invalid_rows = {
        "empty": (0, 3, "Guten Morgen", ""),
        "duration": (0, 90, "Guten Tag", "Good day"),
        "length-ratio": (0, 9, "Ja", ENGLISH * 2),
        "speech-rate": (0, 0.5, GERMAN + " geworden", ENGLISH),
        "language": (0, 4, "The committee will publish its final report early next week", ENGLISH),
    }
    rows = [
        (name, split, "", f"{split}.wav", *cells)
        for split in ("train", "dev")
        for name, cells in invalid_rows.items()
    ]
    rows += [
        ("first", "train", "anna", "b.wav", 0, 3, GERMAN, ENGLISH),
        ("duplicate", "train", "anna", "b.wav", 0, 3, GERMAN, ENGLISH),
        ("again", "train", "anna", "b.wav", 3, 6, GERMAN, ENGLISH),
        ("other-speaker", "train", "ben", "c.wav", 0, 3, GERMAN, ENGLISH),
        ("overlap", "train", "", "d.wav", 0, 3, "wo ist der bahnhof", "=Where is the station?"),
        ("stock-phrase", "train", "", "d.wav", 3, 4, "Danke.", "Thanks."),
        ("bad-audio", "test", "", "e.wav", 3, 2, "Nein", "No"),
        ("same-id", "test", "", "e.wav", 0, 3, "Wo ist der Bahnhof?", "Where is it?"),
        ("same-id", "test", "", "e.wav", 3, 4, "Danke.", "Thanks."),
    ]
    splits = prepare_table(tmp_path, *rows, filters=["all"])
    assert read_drop_reasons(tmp_path / "out") == {
        name: name for name in (*invalid_rows, "duplicate", "overlap", "bad-audio")
    }
    assert list_ids(splits["train"]) == ["first", "again", "other-speaker", "stock-phrase"]
    assert (list_ids(splits["dev"]), list_ids(splits["test"])) == ([*invalid_rows], ["same-id", "same-id.2"])
    statistics = json.loads((tmp_path / "out/statistics.json").read_text())
    assert (statistics["splits"]["train"]["speakers"], statistics["splits"]["train"]["median_s"]) == (2, 3)
    assert statistics["dropped"]["test"] == {"bad-audio": 1}
    assert "1 from train for overlap, such as overlap: Its sentence is in test." in capsys.readouterr().out
    assert "dev" not in prepare_table(tmp_path, *rows, filters=["all"], filter_all_splits=True)
    assert len(prepare_table(tmp_path, *rows, filters=["none"])["train"]) == 11


def test_valid_rows_in_any_script_pass_every_filter(tmp_path):
    english = "Artificial intelligence is fundamentally changing the international economic environment"
    others = {
        "zh": "人工智能正从根本上改变国际经济环境",
        "ja": "人工知能は国際経済を根本から変えている",
        "mdw": "Wa ámitúúngá obia itsωώ",
    }
    row = ("a.wav", 0, 4, english, *others.values())
    splits = prepare_table(
        tmp_path,
        row,
        headings=("audio", "start", "end", "en", *others),
        source="en",
        targets=[*others],
        filters=["all"],
    )
    assert splits["train"][0].translations == others


def test_drop_report_escapes_spreadsheet_formulas(tmp_path):
    prepare_table(tmp_path, ("a", "Ja", "Yes"), ("=1+1", "@SUM(A1)", ""), headings=("id", "de", "en"))
    assert [(row["id"], row["transcript"]) for row in read_dropped_rows(tmp_path / "out")] == [
        ("'=1+1", "'@SUM(A1)")
    ]


def generate_readings(speaker_count, shares_sentences):
    """Yield ten rows for each of `speaker_count` speakers, who may all read the same sentences."""
    for speaker, index in product(range(speaker_count), range(10)):
        text = f"Das ist der Satz {index} von {'allen' if shares_sentences else speaker}"
        yield (
            f"{speaker}-{index}",
            "train",
            speaker,
            f"{speaker}.wav",
            3 * index,
            3 * index + 3,
            text,
            ENGLISH[: 20 + index],
        )


def test_splits_by_speaker_are_seeded(tmp_path):
    def split_with_seed(seed):
        return prepare_table(
            tmp_path, *generate_readings(20, False), hold_out=["valid=10%", "test=30"], seed=seed
        )

    splits = split_with_seed(0)
    speakers = {name: {row.speaker for row in rows} for name, rows in splits.items()}
    assert {name: len(names) for name, names in speakers.items()} == {"train": 15, "valid": 2, "test": 3}
    assert (sum(map(len, splits.values())), splits["valid"][0].split) == (200, "valid")
    assert split_with_seed(0) == splits != split_with_seed(1)


@pytest.mark.parametrize(
    ("speaker_count", "shares_sentences", "reason"), [(3, False, "too few"), (10, True, "same sentences")]
)
def test_split_falls_back_from_speakers_to_sentences(
    speaker_count, shares_sentences, reason, tmp_path, caplog
):
    splits = prepare_table(
        tmp_path, *generate_readings(speaker_count, shares_sentences), hold_out=["valid=20%"]
    )
    assert reason in caplog.text
    assert (len(splits["valid"]), len(splits["train"])) == (2 * speaker_count, 8 * speaker_count)
    assert not {row.transcript for row in splits["valid"]} & {row.transcript for row in splits["train"]}


@pytest.mark.parametrize("kind", ["unigram", "bpe", "char"])
def test_vocabularies_are_trained_only_on_training_text(kind, tmp_path):
    test = ("t", "test", "", "t.wav", 0, 1, "Ω", "Ω")
    prepare_table(
        tmp_path, *generate_readings(2, False), test, vocabulary=kind, separate_vocabularies=kind == "char"
    )
    model = tmp_path / "out" / ("vocabulary.de.model" if kind == "char" else "vocabulary.model")
    pieces = sentencepiece.SentencePieceProcessor(str(model))
    assert pieces.decode(pieces.encode("Das ist der Satz 7")) == "Das ist der Satz 7"
    assert pieces.unk_id() in pieces.encode("Ω")
    assert (pieces.unk_id() in pieces.encode("Th")) == (kind == "char")


@pytest.fixture
def clips(tmp_path):
    """A corpus with valid clips in three formats, and with unreadable ones."""
    rows = [
        ("plain", "train", "anna b", "a.wav", "", "", "Eins", "One"),
        ("copy", "train", "anna b", "copy.wav", "", "", "Eins", "One"),
        ("late; rm", "train", "anna", "talk.mp3", 1, 2, "Drei", "Three"),
        ("test", "test", "ben", "b.flac", "", "", "Vier", "Four"),
        ("early", "train", "anna", "talk.mp3", 0, 1, "Zwei", "Two"),
        ("beyond", "train", "anna", "talk.mp3", 5, 6, "Fünf", "Five"),
        *((name, "test", "", f"{name}.mp3", "", "", "Nein", "No") for name in ("empty", "junk", "missing")),
    ]
    files = {
        "a.wav": generate_tone(0.5),
        "copy.wav": generate_tone(0.5),
        "b.flac": generate_tone(1, 900),
        "empty.mp3": b"",
        "junk.mp3": "junk",
    }
    directory = write_files(tmp_path / "corpus", files | {"a.tsv": format_tsv(HEADINGS, *rows)})
    write_audio(
        directory / "talk.mp3",
        np.concatenate([generate_tone(1, 300), generate_tone(1, 700)]),
        "libmp3lame",
        44100,
    )
    return directory


def test_unreadable_clips_are_dropped_and_the_rest_get_features(clips, tmp_path):
    output = tmp_path / "out"
    run_preparation(clips, output, source="de", features=True)
    assert read_drop_reasons(output) == dict.fromkeys(["beyond", "empty", "junk", "missing"], "bad-audio") | {
        "copy": "duplicate"
    }
    moved = output.rename(tmp_path / "moved")
    rows = [row for row in read_corpus(moved) if row.split == "train"]
    assert [(row.id, row.audio.duration_s) for row in rows] == [("plain", 0.5), ("late; rm", 1), ("early", 1)]
    for row in rows:
        assert (
            row.features.load() == compute_log_mel(next(read_spans([row.audio]))).astype(np.float16)
        ).all()
    frames = np.concatenate([row.features.load() for row in rows], dtype=float)
    statistics = json.loads((moved / "feature_statistics.json").read_text())
    assert statistics["frames"] == len(frames) == sum(row.features.frames for row in rows) == 250
    assert np.allclose([statistics["mean"], statistics["variance"]], [frames.mean(0), frames.var(0)])
    again = run_preparation(moved, tmp_path / "again", min_duration=0.8, skip_audio_checks=True)
    assert again["train"] == rows[1:]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_non_utf8_file_name_drops_only_its_own_row(tmp_path):
    latin = os.fsdecode(b"Zo\xeb_1")
    corpus = write_files(tmp_path / "train", {"a_1.wav": generate_tone(1), "a_1.mb": "wa", "a_1.fr": "il"})
    for ending in (".wav", ".mb", ".fr"):
        (corpus / f"{latin}{ending}").write_bytes((corpus / f"a_1{ending}").read_bytes())
    assert list_ids(run_preparation(corpus, tmp_path / "out")["train"]) == ["a_1"]
    assert read_drop_reasons(tmp_path / "out") == {"Zo?_1": "bad-audio"}


def test_exports_round_trip(clips, tmp_path):
    output = tmp_path / "out"
    splits = run_preparation(clips, output, source="de", exports=["kaldi", "lhotse"])

    def summarize_rows(rows):
        return sorted(
            (
                row.split,
                row.source,
                row.transcript,
                row.translations["en"],
                measure_pitch_hz(*read_spans([row.audio])),
            )
            for row in rows
        )

    for layout in ("kaldi", "lhotse"):
        assert summarize_rows(read_corpus(output / layout)) == summarize_rows(
            [*splits["train"], *splits["test"]]
        )
    assert (
        output / "kaldi/train/utt2spk"
    ).read_text() == "anna-early anna\nanna-late__rm anna\nanna_b-plain anna_b\n"
    assert f" {clips}/a.wav\n" in (output / "kaldi/train/wav.scp").read_text()


def test_commands_run_once_and_only_if_allowed(tmp_path):
    log, output = tmp_path / "log", tmp_path / "out"
    write_files(tmp_path, {"a.wav": generate_tone(1), "count": f"echo ran >> {log}"})
    scp = f"good sh {tmp_path}/count; cat {tmp_path}/a.wav |\nbad false | cat |\n"
    corpus = write_files(tmp_path / "train", {"wav.scp": scp, "text": "good Ja\nbad Nein\n"})
    with pytest.raises(DataError, match="`run_commands`"):
        run_preparation(corpus, output, source="de")
    assert not log.exists()
    for _ in range(2):
        (row,) = run_preparation(corpus, output, source="de", run_commands=True)["train"]
    assert log.read_text() == "ran\n"
    assert (row.audio.path.startswith(f"{output}/audio/"), measure_pitch_hz(*read_spans([row.audio]))) == (
        True,
        440,
    )
    assert "failed with status 1" in read_dropped_rows(output)[0]["detail"]


def test_user_files_are_not_replaced_or_removed(tmp_path):
    row, output = (
        ("a", "dev", "", "a.wav", 0, 1, "Ja", "Yes"),
        write_files(tmp_path / "out", {"train.jsonl": ""}),
    )
    prepare_table(tmp_path, row)
    before = read_file_tree(output)
    with pytest.raises(ConfigError, match=r"train\.jsonl was not made by st prepare"):
        prepare_table(tmp_path, row, ("b", "train", *row[2:]), filters=["none"])
    with pytest.raises(DataError, match="cannot name a file"):
        prepare_table(tmp_path, ("b", "../up", *row[2:]))
    for corpus in (output, output / "dev.jsonl"):
        with pytest.raises(ConfigError, match="would be overwritten"):
            run_preparation(corpus, output)
    assert read_file_tree(output) == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"filters": ["duplicates"]}, "did you mean 'duplicate'"),
        ({"hold_out": ["valid"]}, "write it as valid=5%"),
        ({"hold_out": ["valid=500"]}, "hold out less"),
        ({"features": True}, "drop `skip_audio_checks`"),
        ({"max_duration": 1}, "Every row was dropped"),
        ({"vocabulary": "bpe", "vocabulary_size": 10}, r"vocabulary_size=\d+` or more"),
    ],
)
def test_invalid_settings_are_explained(settings, message, tmp_path):
    with pytest.raises((ConfigError, DataError), match=message):
        prepare_table(tmp_path, *generate_readings(2, False), **settings)
