"""Tables, subtitles and parallel text, in the variants that users' tools write."""

import pytest

from data_prep.corpora import read_corpus
from st.audio.spans import Span
from st.errors import DataError
from st.text.subtitles.cues import Cue
from st.text.subtitles.reader import read_cues
from tests.support.corpora import write_files

PLAIN_CSV = 'audio,start,end,transcript,translation\nclips/a.wav,1.5,62.25,"Ja, ""gut""",NA\n'
SRT = "1\n00:00:01,500 --> 00:00:02,250\nTom & Jerry\nif a < b\n\n2\n00:01:03,000 --> 00:01:04,000\n1984\n"


def read_rows(path, source="de", targets=("en",)):
    return list(read_corpus(path, source, targets))


@pytest.mark.parametrize(
    "content",
    [
        PLAIN_CSV,
        PLAIN_CSV.encode("utf-16"),
        "\ufeff" + PLAIN_CSV.replace("\n", "\r\n"),
        "Our corpus, May\n\n" + PLAIN_CSV.replace("\n", "\n,,,,\n") + "Total,1.5,62.25,,\n",
        PLAIN_CSV + PLAIN_CSV.partition("\n")[0],
        'sep=;\nAudio;Start;End;Transcript;Translation\nclips\\a.wav;1,5;62,25;"Ja, ""gut""";NA\n',
        'File Name\tStart (ms)\tend_ms\tGerman\ttext_en\tNotes\na.wav\t1500\t62250\tJa, "gut"\tNA\t"odd\n',
        'path|from|to|sentence|target|\nC:\\Users\\me\\clips\\a.wav|0:01.5|00:01:02.250|Ja, "gut"|NA|\n',
        ',wav,offset,duration,en,de\n0, clips/a.wav, 15E-1, 60.75, NA, "Ja, ""gut"""',
    ],
)
def test_table_gives_the_same_rows_in_any_dialect(content, tmp_path):
    write_files(tmp_path, {"calls_dev.csv": content, "clips/a.wav": b""})
    (row,) = read_rows(tmp_path / "calls_dev.csv")
    assert row.audio == Span(str(tmp_path / "clips/a.wav"), 1.5, 60.75)
    assert (row.split, row.transcript, row.translations) == ("dev", 'Ja, "gut"', {"en": "NA"})
    assert read_rows(tmp_path) == [row]


def test_stray_quotes_in_tsv_do_not_merge_rows(tmp_path):
    write_files(tmp_path, {"a.tsv": 'de\ten\n"Ja\tYes\nNein"\tNo\n'})
    assert [row.transcript for row in read_rows(tmp_path / "a.tsv")] == ['"Ja', 'Nein"']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.wav,Ja,Yes\n", "no row of headings"),
        ("audio,de,en\na.wav,Ja, gut,Yes\n", "line 2: it has more cells than headings"),
        ('audio,de,en\na.wav,"Ja,Yes\nb.wav,Nein,No\n', "line 2: a quotation mark"),
        ("audio,start,end,en\na.wav,soon,2,Yes\n", "line 2: 'soon' is not a time"),
        ("audio,start,end,en\na.wav,,2,Yes\n", "only one of its times"),
        ("audio;start;end;en\na.wav;1.5;1,234;Yes\n", "use one decimal mark"),
        ("audio;start_ms;end_ms;en\na.wav;0;1.234;Yes\n", "may be thousands or a fraction"),
        ("audio,English,en\na.wav,Yes,Yes\n", "equivalent columns 'English' and 'en'"),
        (b"PK\x03\x04\x14\x00\x06\x00\x08\x00\xa8\xff", "save it as UTF-8"),
    ],
)
def test_ambiguous_table_is_rejected(content, message, tmp_path):
    with pytest.raises(DataError, match=message):
        read_rows(write_files(tmp_path, {"a.csv": content}) / "a.csv")


def test_table_languages_come_from_its_columns_or_the_request(tmp_path):
    write_files(
        tmp_path, {"a.csv": PLAIN_CSV, "b.csv": "id,src_lang,tgt_lang,source,target\n7,French,de,Oui,Ja\n"}
    )
    (row,) = read_rows(tmp_path / "b.csv", None, ())
    assert (row.id, row.source, row.translations, row.audio) == ("7", "fr", {"de": "Ja"}, None)
    with pytest.raises(DataError, match="give `source`"):
        read_rows(tmp_path / "a.csv", None)
    with pytest.raises(DataError, match="give one `targets`"):
        read_rows(tmp_path / "a.csv", "de", ())


@pytest.mark.parametrize(
    "content",
    [
        SRT,
        "\ufeff" + SRT.replace("\n", "\r\n"),
        SRT.replace("\n", "\r"),
        SRT.replace("\n", "\n\n"),
        SRT.replace("\n\n", "\n").replace(",", "."),
        SRT.replace("Tom", '{\\an8}<font color="red"><I>Tom</I></font>').replace(",500", ",5"),
        "WEBVTT\n\nSTYLE\n::cue {}\n\nlast\n01:03.000 --> 01:04.000 line:0\n1984\n\nNOTE so\nit goes\n\n"
        "first cue\n00:01.500 --> 00:02.250\n<c.a>Tom</c> <00:02.000>&amp; Jerry\nif a &lt; b\n\nNOTE end\n",
    ],
)
def test_subtitles_give_the_same_cues_in_any_dialect(content, tmp_path):
    cues = read_cues(write_files(tmp_path, {"a.srt": content}) / "a.srt")
    assert cues == [Cue(1.5, 2.25, "Tom & Jerry\nif a < b"), Cue(63, 64, "1984")]


@pytest.mark.parametrize(
    ("content", "message"),
    [(SRT.replace("01:04,000", "soon"), "line 7: write a cue's"), ("Hello\n", "no cues")],
)
def test_invalid_subtitles_are_rejected(content, message, tmp_path):
    with pytest.raises(DataError, match=message):
        read_cues(write_files(tmp_path, {"a.srt": content}) / "a.srt")


def format_vtt(*cues):
    return "WEBVTT\n" + "".join(
        f"\n00:{start:06.3f} --> 00:{end:06.3f}\n{text}\n" for start, end, text in cues
    )


def test_cues_of_two_languages_are_joined_by_time(tmp_path):
    german = format_vtt((0, 2, "<v Anna>Ich habe"), (2, 4, "es gesehen."), (4, 6, "Gut."), (8, 9, "Ach."))
    english = format_vtt((0.1, 4.2, "I saw it."), (4.2, 6, "Good."))
    write_files(
        tmp_path / "test", {"Talk 1.0.MP4": b"", "talk 1.0.VTT": german, "Talk 1.0.en-US.vtt": english}
    )
    rows = read_rows(tmp_path)
    assert [(row.transcript, row.translations["en"]) for row in rows] == [
        ("Ich habe es gesehen.", "I saw it."),
        ("Gut.", "Good."),
        ("Ach.", ""),
    ]
    recording = tmp_path / "test/Talk 1.0.MP4"
    assert (rows[0].audio, rows[0].speaker, rows[0].split) == (Span(str(recording), 0, 4.2), "Anna", "test")
    assert [row.audio for row in read_rows(recording)] == [row.audio for row in rows]


def test_untagged_subtitles_are_the_translation_if_one_is_requested(tmp_path):
    write_files(tmp_path, {"a.wav": b"", "a.srt": SRT})
    assert (read_rows(tmp_path)[1].translations, read_rows(tmp_path, "de", ())[1].transcript) == (
        {"en": "1984"},
        "1984",
    )


def test_parallel_text_is_aligned_by_line(tmp_path):
    files = {
        "dev.de": "\ufeffJa\r\nNein\x00\r\n\r\n",
        "dev.en": "Yes\nNo",
        "dev.fr.txt": "Oui\nNon\n",
        "dev.log": "",
    }
    rows = read_rows(write_files(tmp_path, files), "de", ())
    assert [(row.id, row.split, row.transcript) for row in rows] == [
        ("dev_1", "dev", "Ja"),
        ("dev_2", "dev", "Nein"),
    ]
    assert rows[1].translations == {"en": "No", "fr": "Non"}
    assert read_rows(tmp_path / "dev.fr.txt", "de", ()) == rows
    (tmp_path / "dev.en").write_text("Yes\n")
    with pytest.raises(DataError, match=r"dev\.en has 1 lines and .*dev\.de has 2"):
        read_rows(tmp_path)


def write_and_read_rows(directory, files, name=""):
    return list(read_corpus(write_files(directory, files) / name, "de", ["en"]))


@pytest.mark.parametrize(
    ("name", "corpus_name", "split"),
    [
        ("covost_v2.de_en.test.tsv", "covost_v2.de_en.test.tsv", "test"),
        ("v1.2_dev.final.csv", "", "dev"),
        ("test/metadata.csv", "", "test"),
        ("Training/calls.csv", "Training", "train"),
        ("calls.csv", "", ""),
    ],
)
def test_table_split_comes_from_its_file_or_directory_name(name, corpus_name, split, tmp_path):
    assert [row.split for row in write_and_read_rows(tmp_path, {name: "de\ten\nJa\tYes\n"}, corpus_name)] == [
        split
    ]


@pytest.mark.parametrize(
    "content",
    [
        "audio,onset,offset,transcript,translation\nA.WAV,1,3,Eins,One",
        "File\tBegin Time - ss.msec\tEnd Time - msec\tde\ten\na\t1.0\t3000\tEins\tOne",
        "audio,start,end,source,target,transcript,translation\na.wav,1,3,de,en,Eins,One",
        "audio,start,end,source,German,English\na.wav,1,3,youtube,Eins,One",
    ],
)
def test_ambiguous_heading_is_resolved_from_other_headings_and_cells(content, tmp_path):
    (row,) = write_and_read_rows(tmp_path, {"t.csv": content, "a.wav": b""})
    assert (row.audio, row.transcript, row.translations) == (
        Span(str(tmp_path / "a.wav"), 1, 2),
        "Eins",
        {"en": "One"},
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            'audio,de,en\na.wav,"Zwei,Two\nb.wav,Drei",Three',
            "line 3: a quoted cell that ends here holds other rows",
        ),
        ("audio,de,en\na.wav,#NAME?,Yes", "line 2: a spreadsheet left #NAME"),
        ("audio,cue begin,cue end,de,en\na.wav,1,2,Ja,Yes", "'cue begin' seems to hold times"),
        (
            "audio,de,en\nC:\\anna\\a.wav,Ja,Yes\nC:\\bob\\a.wav,Nein,No",
            "Both C:/anna/a.wav and C:/bob/a.wav",
        ),
    ],
)
def test_table_that_would_be_misread_is_rejected(content, message, tmp_path):
    with pytest.raises(DataError, match=message):
        write_and_read_rows(tmp_path, {"t.csv": content, "a.wav": b""})


def test_file_extension_is_case_insensitive(tmp_path):
    row = '{"id": "a", "source": "de", "translations": {"en": "Yes"}}'
    assert write_and_read_rows(tmp_path, {"A.JSONL": row}, "A.JSONL")[0].translations == {"en": "Yes"}


def test_rows_in_other_languages_are_counted(tmp_path, caplog):
    assert (
        len(write_and_read_rows(tmp_path, {"t.csv": "language,text,translation\nde,Ja,Yes\nfr,Oui,Yes"})) == 1
    )
    assert "in other languages are skipped: 1" in caplog.text


def test_roll_up_line_gives_one_row(tmp_path):
    rolling = format_vtt(
        (0, 2, "guten Morgen"), (2, 2.01, "guten Morgen"), (2.01, 4, "guten Morgen\nihr alle")
    )
    rows = read_corpus(write_files(tmp_path, {"a.de.vtt": rolling, "a.wav": b""}), "de")
    assert [(row.audio.start_s, row.transcript) for row in rows] == [(0, "guten Morgen"), (2.01, "ihr alle")]


def test_overlapping_speakers_get_separate_rows(tmp_path):
    files = {
        "my-talk_de.vtt": format_vtt((0, 2, "<v A>Ja"), (0, 2, "<v B>Nein")),
        "my-talk.en.sdh.vtt": format_vtt((0, 2, "<v A>Yes"), (0, 2, "<v B>No")),
        "my-talk.en.forced.vtt": format_vtt((0, 2, "A sign")),
        "my-talk.wav": b"",
    }
    rows = write_and_read_rows(tmp_path, files)
    assert [(row.speaker, row.transcript, row.get_text("en")) for row in rows] == [
        ("A", "Ja", "Yes"),
        ("B", "Nein", "No"),
    ]
    assert {row.audio.path for row in rows} == {str(tmp_path / "my-talk.wav")}


def test_row_error_keeps_its_settings_and_names_the_line(tmp_path):
    with pytest.raises(DataError, match="line 2: two of its texts are in the same language") as caught:
        list(read_corpus(write_files(tmp_path, {"a.csv": "transcript,translation\nJa,Yes"}), "de", ["de"]))
    assert [setting.name for setting in caught.value.settings] == ["source", "targets"]
