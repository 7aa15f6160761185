"""Unquoted separators, encodings, headings and split names of users' tables."""

import pytest

from data_prep.corpora import read_corpus
from st.errors import DataError
from tests.support.corpora import read_dropped_rows, run_preparation, write_files

HEADER = "audio,transcript,translation,notes\n"
VALID_ROW = "b.wav,Danke.,Thank you.,checked\n"


def read_table(directory, content, name="calls.csv", source="de"):
    return list(read_corpus(write_files(directory, {name: content}) / name, source, ["en"]))


@pytest.mark.parametrize(
    "content",
    [
        HEADER + "a.wav,Guten Morgen, liebe Leute.,Good morning.\n",
        HEADER + "a.wav,Guten Morgen, Anna.,Good morning.,\n" + VALID_ROW,
        HEADER + "a.wav,Guten Morgen.,Good morning, everyone.\n" + VALID_ROW,
        HEADER + "a.wav,Guten Morgen,liebe Leute.,Good morning.\n",
        HEADER + "a.wav,guten morgen,leute,good morning,\n" + VALID_ROW,
        HEADER + "a.wav,Es kostet 3,50 Euro.,It costs 3.50 euros.\n",
        HEADER + "a.wav, Guten Morgen, liebe Leute., Good morning.\n",
        HEADER + 'a.wav,Ja, gut.,"Yes, fine."\n',
        HEADER + "a.wav,Ja, gut.,Yes.\nb.wav,Nein, danke.,No.\nc.wav,So, fertig.,Done.\n",
        "audio;de;en;speaker\na.wav;Es regnet; wir bleiben.;It rains.\n",
        "audio,speaker,de,en,notes\na.wav,Meier, Anna,Ja.,Yes.\n",
    ],
)
def test_unquoted_separator_is_an_error_without_a_report(content, tmp_path):
    with pytest.raises(DataError, match=r"line 2: .* may be one text or two cells"):
        read_table(tmp_path, content)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ('a.wav,"Ja, gut","Yes, fine"\n', ("Ja, gut", "Yes, fine")),
        ("a.wav,Ja,Yes\n", ("Ja", "Yes")),
        ("a.wav,Ja, Yes\n", ("Ja", "Yes")),
        ("a.wav,Ja,Yes,,\n" + VALID_ROW, ("Ja", "Yes")),
        ("a.wav, Ja, Yes, a note.\n", ("Ja", "Yes")),
        ('a.wav, "Ja, gut", Yes, a note\n', ("Ja, gut", "Yes")),
        ('a.wav,"Ja", Yes,a note\n', ("Ja", "Yes")),
        ("a.wav,Ja., Yes.,a note\n", ("Ja.", "Yes.")),
        ('a.wav,Ja,Yes,"loud, then quiet"\n', ("Ja", "Yes")),
        ("a.wav,und dann,and then.,Cut off.\n", ("und dann", "and then.")),
        ("a.wav,Raum 3,Room 3,3 speakers\n", ("Raum 3", "Room 3")),
        ("a.wav,Ja, Yes,x\nb.wav,Nein, No,y\nc.wav,Gut, Good,z\n", ("Ja", "Yes")),
    ],
)
def test_unambiguous_row_is_read(rows, expected, tmp_path):
    row = read_table(tmp_path, HEADER + rows)[0]
    assert (row.transcript, row.translations["en"]) == expected


def test_prepare_reports_malformed_rows_and_keeps_the_rest(tmp_path):
    rows = ["a.wav,Guten Morgen, liebe Leute.,Good morning.", "c.wav,Ja, ja,Yes, yes,sure"]
    corpus = write_files(tmp_path / "in", {"calls.csv": HEADER + "\n".join([*rows, VALID_ROW])})
    splits = run_preparation(corpus, tmp_path / "out", source="de", targets=["en"], skip_audio_checks=True)
    assert [(row.id, row.transcript) for row in splits["train"]] == [("calls_3", "Danke.")]
    report = read_dropped_rows(tmp_path / "out")
    assert [(row["split"], row["reason"], row["transcript"]) for row in report] == [
        ("train", "bad-row", row) for row in rows
    ]
    assert "line 2: 'Guten Morgen, liebe Leute.' may be one text" in report[0]["detail"]


def test_prepare_names_the_cause_if_every_row_is_malformed(tmp_path):
    corpus = write_files(tmp_path / "in", {"calls.csv": HEADER + "a.wav,Ja, gut.,Yes.\n"})
    with pytest.raises(DataError, match=r"Every row was dropped.*line 2"):
        run_preparation(corpus, tmp_path / "out", source="de", targets=["en"], skip_audio_checks=True)


@pytest.mark.parametrize(
    ("header", "source", "encoding", "text"),
    [
        ("Deutsch;Englisch", "de", "cp1252", "schön"),
        ("Deutscher Text;English translation", "de", "utf-16-le", "schön"),
        ("transcript;translation", "pl", "cp1250", "szkoła"),
        ("transcript;translation", "ru", "cp1251", "дом"),
    ],
)
def test_table_in_a_windows_encoding(header, source, encoding, text, tmp_path):
    (row,) = read_table(tmp_path, f"{header}\r\n{text};nice\r\n".encode(encoding), source=source)
    assert (row.transcript, row.translations) == (text, {"en": "nice"})


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_encoding_is_detected_after_a_long_ascii_prefix(encoding, tmp_path):
    content = "de,en\n" + f"{'Ja ' * 300},Yes\n" * 400 + "Tür,door\n"
    assert read_table(tmp_path, content.encode(encoding))[-1].transcript == "Tür"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("blood_test_calls.csv", ""),
        ("Blood test calls.csv", ""),
        ("dev_team_meeting.csv", ""),
        ("test-drive-interviews.tsv", ""),
        ("student_evaluation_interviews.csv", ""),
        ("blood_test_calls_dev.csv", "dev"),
        ("blood_test_train.csv", "train"),
        ("calls_test.csv", "test"),
        ("test_set.csv", "test_set"),
        ("test2024.csv", "test2024"),
        ("dev-clean.csv", "dev-clean"),
        ("calls_test_de-en_v2.csv", "test_de-en_v2"),
        ("dev/blood_test_calls.csv", "dev"),
    ],
)
def test_split_word_counts_only_before_qualifiers(name, expected, tmp_path):
    assert [row.split for row in read_table(tmp_path, "de,en\nJa,Yes\n", name)] == [expected]


def test_sibling_file_confirms_a_split_word(tmp_path):
    write_files(tmp_path, dict.fromkeys(["test_calls.csv", "train_calls.csv"], "de,en\nJa,Yes\n"))
    assert [row.split for row in read_corpus(tmp_path, "de")] == ["test_calls", "train_calls"]


@pytest.mark.parametrize(
    "files",
    [
        {"blood_test_calls.de": "Ja\n", "blood_test_calls.en": "Yes\n"},
        {"blood_test_calls.jsonl": '{"id": "a", "source": "de"}'},
    ],
)
def test_ignored_split_word_is_logged_in_other_layouts(files, tmp_path, caplog):
    assert [row.split for row in read_corpus(write_files(tmp_path, files), "de")] == [""]
    assert "is not read as a split" in caplog.text
