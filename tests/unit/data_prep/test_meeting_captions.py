"""Speaker labels, roll-up captions and unpadded timestamps in subtitle corpora."""

import pytest

from data_prep.corpora import read_corpus
from st.text.subtitles.reader import read_cues
from tests.support.corpora import write_files


def format_vtt(cues):
    return "WEBVTT\n" + "".join(
        f"\n00:{start:06.3f} --> 00:{end:06.3f}\n{text}\n" for start, end, text in cues
    )


def read_rows(directory, texts):
    """Read one cue per text, each lasting 2 s, or cues given as (start_s, end_s, text)."""
    cues = [(2 * i, 2 * i + 2, text) if isinstance(text, str) else text for i, text in enumerate(texts)]
    return list(read_corpus(write_files(directory, {"a.en.vtt": format_vtt(cues), "a.wav": b""}), "en"))


@pytest.mark.parametrize(
    "name",
    [
        "Speaker Two",
        "Meier, Anna",
        "Dr. Anna von Meier (she/her)",
        "Anna's iPhone",
        "john smith",
        "anna@example.org",
        "Anna | Acme sales team",
        "15551234567",
        "田中 太郎",
        "SPEAKER_01",
    ],
)
def test_label_becomes_the_speaker(name, tmp_path):
    rows = read_rows(tmp_path, ["Ben Ode: Hello.", f"{name}: Note: we start at 10:30.", "Ben Ode: Good."])
    assert [(row.speaker, row.transcript) for row in rows] == [
        ("Ben Ode", "Hello."),
        (name, "Note: we start at 10:30."),
        ("Ben Ode", "Good."),
    ]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["Anna Meier: Hello."], [("Anna Meier", "Hello.")]),
        (["[S1]: Hello.", "[S2]: Hi."], [("S1", "Hello."), ("S2", "Hi.")]),
        ([">> ANNA: Hello.", ">> BEN:\nHi."], [("ANNA", "Hello."), ("BEN", "Hi.")]),
        (
            ["Anna: Hello.", "Note: it rains.", "Anna: Bye.", "The plan is this: go.", "Ben: Bye."],
            [
                ("Anna", "Hello."),
                ("", "Note: it rains."),
                ("Anna", "Bye."),
                ("", "The plan is this: go."),
                ("Ben", "Bye."),
            ],
        ),
        (
            ["Anna: Hello.", "- Ben: Hi.\n- Anna: Sit.", "Ben: No."],
            [("Anna", "Hello."), ("", "Hi. Sit."), ("Ben", "No.")],
        ),
        (
            ["ANNA: Hello.", "It rains.", "Sit down.", "BEN: No."],
            [("ANNA", "Hello."), ("", "It rains."), ("", "Sit down."), ("BEN", "No.")],
        ),
    ],
)
def test_other_label_styles(texts, expected, tmp_path):
    assert [(row.speaker, row.transcript) for row in read_rows(tmp_path, texts)] == expected


def test_labels_only_at_speaker_changes_are_removed(tmp_path):
    rows = read_rows(tmp_path, ["Anna: One.", "Two.", "Three.", "Ben: Four.", "Five."] * 2)
    assert [row.transcript for row in rows] == ["One.", "Two.", "Three.", "Four.", "Five."] * 2
    assert [row.speaker for row in rows[:4]] == ["Anna", "", "", "Ben"]


@pytest.mark.parametrize(
    "texts",
    [
        ["Note: the line is locked."],
        ["Note: one.", "Note: two.", "Warning: three."],
        ["Please note: one.", "Please note: two.", "Goodbye."],
        ["Step 1: mix.", "Step 2: bake."],
        ["Berlin: a city.", "It is large.", "It is old."],
        ["Star Wars: A New Hope is on.", "We liked it."],
        ["He said: go.", "She said: stay.", "He said: fine."],
        ["We meet at 10:30.", "Or at 11:30."],
        ["<v Anna>Paris: yes.", "<v Anna>Paris: no."],
    ],
)
def test_colon_in_speech_is_not_a_label(texts, tmp_path):
    expected = [text.removeprefix("<v Anna>") for text in texts]
    assert [row.transcript for row in read_rows(tmp_path, texts)] == expected


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["A", "A\nB", "A\nB\nC", "B\nC\nD"], ["A", "B", "C", "D"]),
        (["A", "A\nB", "B\nC", "C\nD"], ["A", "B", "C", "D"]),
        (["A", "A\nB", "A\nB\nC\nD", "C\nD\nE\nF"], ["A", "B", "C D", "E F"]),
        (["A", "A\nB", "B\nB", "B\nB", "B\nC"], ["A", "B", "B", "B", "C"]),
        (["A", "A\nB", "B\nC", "C", (20, 22, "C"), (22, 24, "C\nD")], ["A", "B", "C", "C", "D"]),
        (["A", "A\nB", "B\nC", (30, 32, "C\nD")], ["A", "B", "C", "D"]),
        (["P\nQ", "R\nS", "T\nU", "A", "A\nB", "B\nC"], ["P Q", "R S", "T U", "A", "B", "C"]),
        (["a", "a b", "a b c", "a b c\nd", "a b c\nd e", "d e\nf"], ["a b c", "d e", "f"]),
    ],
)
def test_roll_up_cue_keeps_only_its_new_lines(texts, expected, tmp_path):
    assert [row.transcript for row in read_rows(tmp_path, texts)] == expected


def test_roll_up_row_spans_the_cue_that_adds_its_line(tmp_path):
    rows = read_rows(tmp_path, ["ANNA: A", "ANNA: A\nBEN: B", "BEN: B\nANNA: C", "BEN: B\nANNA: C"])
    assert [(row.speaker, row.transcript, row.audio.start_s, row.audio.duration_s) for row in rows] == [
        ("ANNA", "A", 0, 2),
        ("BEN", "B", 2, 2),
        ("ANNA", "C", 4, 4),
    ]


@pytest.mark.parametrize(
    "texts",
    [
        ["Thank you.", "Thank you.", "Thank you."],
        ["No.\nNo.", "No.\nNo.", "No.\nNo."],
        ["Hello.\nAre you there?", "Are you there?\nPlease answer.", "Yes."],
        ["I think", "I think so."],
        ["Go", "Go home", "Go home now"],
        [(0, 2, "A\nB"), (10, 12, "B\nC"), (20, 22, "C\nD")],
    ],
)
def test_line_that_is_spoken_twice_is_kept(texts, tmp_path):
    expected = [(text if isinstance(text, str) else text[2]).replace("\n", " ") for text in texts]
    assert [row.transcript for row in read_rows(tmp_path, texts)] == expected


@pytest.mark.parametrize(
    ("timings", "expected"),
    [
        (["0:0:6.90 --> 0:0:9.800", "0:12:13.5 --> 1:10:10.0"], [(6.09, 9.8), (733.005, 4210)]),
        (["0:12:13.90 --> 0:12:15.250"], [(733.09, 735.25)]),
        (["0:0:6.90 --> 0:0:9.80", "00:00:10.5 --> 00:00:11.000"], [(6.09, 9.08), (10.5, 11)]),
        (["0:00:06.90 --> 0:12:13.90"], [(6.9, 733.9)]),
        (["00:00:6.9 --> 00:00:9.25"], [(6.9, 9.25)]),
        (["0:0:6.05 --> 0:0:9.90"], [(6.05, 9.9)]),
        (["0:6.9 --> 1:2.5"], [(6.9, 62.5)]),
    ],
)
def test_last_field_counts_milliseconds_only_in_unpadded_timestamps(timings, expected, tmp_path):
    write_files(tmp_path, {"a.vtt": "WEBVTT\n" + "".join(f"\n{timing}\nHello.\n" for timing in timings)})
    assert [(cue.start_s, cue.end_s) for cue in read_cues(tmp_path / "a.vtt")] == expected


@pytest.mark.parametrize(("lang", "encoding", "text"), [("fr", "cp1252", "À côté"), ("ru", "cp1251", "Дом")])
def test_subtitles_in_the_code_page_of_their_language(lang, encoding, text, tmp_path):
    write_files(tmp_path, {f"a.{lang}.vtt": format_vtt([(0, 1, text)]).encode(encoding), "a.wav": b""})
    assert [row.transcript for row in read_corpus(tmp_path, lang)] == [text]


def test_control_sequences_are_removed_before_labels_are_read(tmp_path):
    rows = read_rows(tmp_path, ["\x1b[32mAnna\xa0Meier: Hello.\x1b[0m", "Anna Meier: " + "Yes. " * 30 + "\0"])
    assert [row.speaker for row in rows] == ["Anna Meier"] * 2
    assert read_cues(tmp_path / "a.en.vtt")[0].text == "Anna\xa0Meier: Hello."


def test_subtitle_file_without_cues_is_logged(tmp_path, caplog):
    write_files(tmp_path, {"b.en.srt": "", "b.wav": b""})
    assert len(read_rows(tmp_path, ["Hello."])) == 1
    assert "b.en.srt has no cues" in caplog.text
