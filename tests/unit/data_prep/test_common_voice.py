"""Common Voice, and the tables that CoVoST 2 and fairseq derive from it."""

import pytest

from data_prep.corpora import read_corpus
from data_prep.corpora.file_names import find_language_pair
from tests.support.corpora import format_tsv, read_dropped_rows, run_preparation, write_files

COLUMNS = ("client_id", "path", "sentence", "up_votes", "down_votes")
CLIP_NUMBERS = {
    "train": [1],
    "dev": [2],
    "test": [3],
    "validated": [1, 2, 3, 4],
    "invalidated": [5],
    "other": [6],
}


def get_clip_name(number):
    return f"common_voice_fr_{number}.mp3"


def write_release(directory, names=CLIP_NUMBERS):
    files = {
        f"{name}.tsv": format_tsv(
            COLUMNS, *((f"s{n}", get_clip_name(n), f'"Phrase {n}', 2, 0) for n in CLIP_NUMBERS[name])
        )
        for name in names
    }
    extra = {
        "reported.tsv": format_tsv(("sentence", "sentence_id", "locale", "reason"), ("Faux", 1, "fr", "x"))
    }
    return write_files(directory, files | extra | {f"clips/{get_clip_name(1)}": b""})


def summarize_rows(rows):
    return [(row.split, row.source, row.speaker, row.transcript, row.translations) for row in rows]


def test_only_the_three_splits_are_read(tmp_path):
    rows = list(read_corpus(write_release(tmp_path / "fr")))
    assert summarize_rows(rows) == [
        ("train", "fr", "s1", '"Phrase 1', {}),
        ("dev", "fr", "s2", '"Phrase 2', {}),
        ("test", "fr", "s3", '"Phrase 3', {}),
    ]
    assert rows[0].audio.path == str(tmp_path / "fr/clips" / get_clip_name(1))
    assert list(read_corpus(tmp_path)) == rows


def test_release_without_splits_yields_its_validated_clips(tmp_path):
    rows = read_corpus(write_release(tmp_path, ["validated", "invalidated", "other"]))
    assert [row.speaker for row in rows] == ["s1", "s2", "s3", "s4"]


def test_review_table_is_read_when_it_is_named(tmp_path):
    assert [row.speaker for row in read_corpus(write_release(tmp_path) / "other.tsv")] == ["s6"]


def test_added_translation_column_is_kept(tmp_path):
    files = {"train.tsv": format_tsv((*COLUMNS, "translation"), ("s1", get_clip_name(1), "Oui", 2, 0, "Yes"))}
    assert [row.translations for row in read_corpus(write_files(tmp_path, files), "fr", ["en"])] == [
        {"en": "Yes"}
    ]


FULL_TABLE = format_tsv(
    ("path", "translation", "split"),
    (get_clip_name(1), "Sentence 1", "train"),
    (get_clip_name(3), "Sentence 3", "test"),
    (get_clip_name(9), "Sentence 9", "test"),
)
SPLIT_TABLE = format_tsv(
    ("path", "sentence", "translation", "client_id"), (get_clip_name(3), '\\"Oui\\"', '"Yes', "s3")
)


def test_covost_row_without_a_validated_clip_is_dropped_and_reported(tmp_path, caplog):
    files = {"covost_v2.fr_en.tsv": FULL_TABLE, "covost_v2.fr_en.test.tsv": SPLIT_TABLE}
    corpus = write_files(write_release(tmp_path / "fr"), files)
    splits = run_preparation(corpus, tmp_path / "out", skip_audio_checks=True)
    assert summarize_rows(splits["test"]) == [("test", "fr", "s3", '"Phrase 3', {"en": "Sentence 3"})]
    assert [(row["split"], row["id"], row["reason"]) for row in read_dropped_rows(tmp_path / "out")] == [
        ("test", "common_voice_fr_9", "not-validated")
    ]
    assert len(list(read_corpus(corpus))) == 2
    assert "1 rows of" in caplog.text


def test_covost_split_table_names_its_languages(tmp_path):
    write_files(tmp_path, {"covost_v2.fr_en.test.tsv": SPLIT_TABLE, f"clips/{get_clip_name(3)}": b""})
    rows = list(read_corpus(tmp_path / "covost_v2.fr_en.test.tsv"))
    assert summarize_rows(rows) == [("test", "fr", "s3", '"Oui"', {"en": '"Yes'})]
    assert rows[0].audio.path == str(tmp_path / "clips" / get_clip_name(3))
    assert list(read_corpus(tmp_path)) == rows
    assert list(read_corpus(write_files(tmp_path, {"covost_v2.fr_en.tsv": FULL_TABLE}))) == rows


def test_fairseq_table_names_its_languages(tmp_path):
    columns = ("id", "audio", "n_frames", "tgt_text")
    files = {
        "train_st_zh-CN_en.tsv": format_tsv(columns, ("a", "a.wav", 1, "Hello")),
        "train_asr_zh-CN.tsv": format_tsv(columns, ("a", "a.wav", 1, "你好")),
        "train_asr_sv-SE.tsv": format_tsv(columns, ("b", "b.wav", 1, "Hej")),
    }
    assert summarize_rows(read_corpus(write_files(tmp_path, files))) == [
        ("train", "sv", "", "Hej", {}),
        ("train", "zh", "", "你好", {"en": "Hello"}),
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dev_st_en_sv-SE", ("en", "sv")),
        ("dev_st_pt-br_en", ("pt", "en")),
        ("train.en_XX-de_DE", ("en", "de")),
        ("train.en-de", ("en", "de")),
        ("train.fr-br", ("fr", "br")),
        ("train_asr_zh-CN", (None, None)),
    ],
)
def test_language_pair_with_regions(name, expected):
    assert find_language_pair(name) == expected
