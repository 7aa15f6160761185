"""A small copy of each published layout, with its edge cases."""

import gzip
import io
import json
import shutil
import zipfile

import numpy as np
import pytest

from data_prep.corpora import read_corpus
from st.audio.spans import Span, read_spans
from st.errors import ConfigError, DataError
from tests.support.corpora import format_tsv, generate_tone, measure_pitch_hz, write_files
from tests.support.recordings import write_audio


def read_rows(path, source=None, targets=(), **options):
    return list(read_corpus(path, source, targets, **options))


def summarize_texts(rows):
    return [(row.split, row.transcript, row.translations) for row in rows]


def measure_span_pitch_hz(span):
    return measure_pitch_hz(next(read_spans([span])))


def format_segment_list(wav, *spans):
    return "".join(
        f"- {{duration: {duration_s}, offset: {start_s}, speaker_id: spk.1, wav: {wav}}}\n"
        for start_s, duration_s in spans
    )


def test_talks_are_selected_by_language_and_may_be_links(tmp_path):
    for name, files in {
        "de-1": {"text.de": "Hallo\n", "text.en": "Hi\n"},
        "en-1": {"text.en": "Yes\n"},
    }.items():
        extra = {"segments.yaml": format_segment_list("a.wav", (0.5, 2)), "text.en.bak": "Old\n"}
        write_files(tmp_path / "all" / name, files | extra)
    (tmp_path / "some").mkdir()
    (tmp_path / "some/mine").symlink_to(tmp_path / "all/de-1")
    assert summarize_texts(read_rows(tmp_path / "all")) == [
        ("test", "Hallo", {"en": "Hi"}),
        ("test", "Yes", {}),
    ]
    assert [row.id for row in read_rows(tmp_path / "all", "de", ["English"])] == ["a_0"]
    assert read_rows(tmp_path / "some")[0].audio == Span(str(tmp_path / "some/mine/a.wav"), 0.5, 2)
    with pytest.raises(DataError, match="no rows from de into fr"):
        read_rows(tmp_path / "all", "de", ["fr"])


def test_must_c_event_annotations_are_removed_only_from_training_rows(tmp_path):
    for split in ("train", "tst-COMMON"):
        files = {
            f"txt/{split}.yaml": format_segment_list("ted_1.wav", (0, 1), (1, 1.5)),
            f"txt/{split}.en": "Thank you. (Laughter, applause)\nWe read DNA\u2028at home.\n",
            f"txt/{split}.de": "Danke (Bombay). (Beifall)\nWir lesen DNS (Erbgut).\n",
        }
        write_files(tmp_path / "en-de/data" / split, files)
    rows = read_rows(tmp_path)
    assert summarize_texts(rows)[:3] == [
        ("train", "Thank you.", {"de": "Danke (Bombay)."}),
        ("train", "We read DNA at home.", {"de": "Wir lesen DNS (Erbgut)."}),
        ("tst-COMMON", "Thank you. (Laughter, applause)", {"de": "Danke (Bombay). (Beifall)"}),
    ]
    assert (rows[1].id, rows[1].speaker, rows[1].source) == ("ted_1_1", "spk.1", "en")
    assert rows[1].audio == Span(str(tmp_path / "en-de/data/train/wav/ted_1.wav"), 1, 1.5)
    assert read_rows(tmp_path / "en-de") == rows
    (tmp_path / "en-de/data/train/txt/train.de").write_text("Danke.\n")
    with pytest.raises(DataError, match=r"train\.de has 1 lines for 2 segments"):
        read_rows(tmp_path)


def test_mtedx_reads_flac_files_that_are_listed_as_wav(tmp_path):
    files = {
        "txt/valid.yaml": format_segment_list("x.wav", (0, 1)),
        "txt/valid.es": "Hola",
        "txt/valid.en": "Hello",
    }
    write_files(tmp_path / "es-en/data/valid", files | {"wav/x.flac": generate_tone(1)})
    (row,) = read_rows(tmp_path)
    assert (row.source, row.split, measure_span_pitch_hz(row.audio)) == ("es", "valid", 440)


COMMON_VOICE = {
    "validated.tsv": format_tsv(
        ("client_id", "path", "sentence", "up_votes"),
        ("anna", "common_voice_de_1.mp3", '"Ja, sagte er', 2),
        ("ben", "common_voice_de_2.mp3", "NA", 2),
    ),
    "clips/common_voice_de_1.mp3": b"",
}


def test_covost_joins_translations_with_common_voice(tmp_path):
    translations = format_tsv(
        ("path", "translation", "split"),
        ("common_voice_de_2.mp3", "NA", "train_covost"),
        ("common_voice_de_1.mp3", '"Yes, he said \\"a\\\\b\\\tc\\"', "test"),
    )
    write_files(tmp_path / "de", COMMON_VOICE | {"covost_v2.de_en.tsv": translations})
    rows = read_rows(tmp_path)
    assert summarize_texts(rows) == [
        ("train", "NA", {"en": "NA"}),
        ("test", '"Ja, sagte er', {"en": '"Yes, he said "a\\b c"'}),
    ]
    assert (rows[0].speaker, rows[0].audio.path) == ("ben", str(tmp_path / "de/clips/common_voice_de_2.mp3"))
    assert read_rows(tmp_path / "de/covost_v2.de_en.tsv") == rows


def test_cvss_finds_its_source_speech_in_common_voice(tmp_path):
    files = {
        "dev.tsv": format_tsv(("common_voice_de_2.mp3", "not any")),
        "dev/common_voice_de_2.mp3.wav": generate_tone(1),
    }
    cvss, release = write_files(tmp_path / "cvss", files), write_files(tmp_path / "cv/de", COMMON_VOICE)
    with pytest.raises(DataError, match="give `audio_root`"):
        read_rows(cvss)
    (row,) = read_rows(cvss, audio_root=release.parent)
    assert (row.source, *summarize_texts([row])) == ("de", ("dev", "NA", {"en": "not any"}))
    assert row.audio.path == str(release / "clips/common_voice_de_2.mp3")
    assert measure_span_pitch_hz(row.target_speech["en"]) == 440


def test_fleurs_joins_languages_by_sentence_id(tmp_path):
    german = [(7, "1.wav", "Hallo!", "hallo"), (7, "2.wav", "Hallo!", "hallo"), (8, "3.wav", "Nur hier", "")]
    chinese = [(9, "5.wav", "别的", ""), (7, "4.wav", '"""你好""！"', "")]
    write_files(
        tmp_path, {"de_de/test.tsv": format_tsv(*german), "cmn_hans_cn/test.tsv": format_tsv(*chinese)}
    )
    rows = read_rows(tmp_path / "de_de", targets=["zh"])
    assert summarize_texts(rows) == [("test", "Hallo!", {"zh": '"你好"！'})] * 2
    assert [row.id for row in rows] == ["7_1", "7_2"]
    assert rows[1].audio.path == str(tmp_path / "de_de/audio/test/2.wav")
    assert read_rows(tmp_path, "de", ["zh"]) == rows


def test_europarl_st_reads_end_times_and_audio_with_a_silent_channel(tmp_path):
    files = {"segments.lst": "en.2008 1.1 1.9\n", "segments.en": "Hi\n", "segments.de": "Hallo\n"}
    write_files(tmp_path / "en/de/dev", files | {"speeches.lst": "en.2008\n", "speakers.lst": "4711\n"})
    (tmp_path / "en/audios").mkdir()
    speech = np.concatenate([generate_tone(1, 300), generate_tone(1, 700)])
    write_audio(tmp_path / "en/audios/en.2008.m4a", [0 * speech, speech], "aac", 44100)
    (row,) = read_rows(tmp_path)
    assert (row.audio.duration_s, row.speaker, measure_span_pitch_hz(row.audio)) == (0.8, "4711", 700)
    assert summarize_texts([row]) == [("dev", "Hi", {"de": "Hallo"})]


def test_kaldi_text_is_detokenized_and_commands_are_rejected(tmp_path):
    files = {
        "wav.scp": "talk downloads/my talk.wav\n",
        "segments": "u1 talk 0.25 0.75\nu2 talk 0.75 -1\n",
        "utt2spk": "u1 anna\nu2 anna\n",
        "text.tc.en": "u1 It &apos;s &quot; A &amp; B &quot; , right ?\nu2 Yes .\n",
        "text.lc.rm.en": "u1 it &apos;s a b right\nu2 yes\n",
        "text.tc.de": "u2 Ja .\n",
    }
    directory = write_files(tmp_path / "data/train.en-de", files)
    write_files(tmp_path, {"downloads/my talk.wav": generate_tone(1)})
    subset = write_files(tmp_path / "data/train.en-de.de", {"wav.scp": files["wav.scp"], "text": "talk Ja ."})
    rows = read_rows(tmp_path / "data")
    shutil.rmtree(subset)
    assert summarize_texts(rows) == [
        ("train", 'It\'s "A & B", right?', {"de": ""}),
        ("train", "Yes.", {"de": "Ja."}),
    ]
    path = str(tmp_path / "downloads/my talk.wav")
    assert [row.audio for row in rows] == [Span(path, 0.25, 0.5), Span(path, 0.75)]
    directory = directory.rename(directory.with_name("callhome_evltest.en-de"))
    assert read_rows(tmp_path)[0].split == "callhome_evltest"
    (directory / "wav.scp").write_text(f"talk touch {tmp_path}/ran |\n")
    with pytest.raises(DataError, match="`run_commands`"):
        read_rows(directory)
    assert not (tmp_path / "ran").exists()


def test_fairseq_zips_hold_audio_or_features(tmp_path):
    array, features = io.BytesIO(), np.arange(240, dtype=np.float32).reshape(3, 80)
    np.save(array, features)
    members = {
        "a.flac": (write_files(tmp_path, {"a.flac": generate_tone(1, 600)}) / "a.flac").read_bytes(),
        "b.npy": array.getvalue(),
    }
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    packed = (tmp_path / "all.zip").read_bytes()
    a, b = (f"/moved/all.zip:{packed.index(content)}:{len(content)}" for content in members.values())
    headings = ("id", "audio", "n_frames", "tgt_text", "speaker")
    files = {
        "dev_st.tsv": format_tsv(headings, ("a", a, 16000, '"Hallo', "s"), ("b", b, 3, "Ja", "s")),
        "dev_asr.tsv": format_tsv(headings, ("a", a, 16000, "Hello", "s")),
    }
    with pytest.raises(DataError, match="give `source`"):
        read_rows(write_files(tmp_path, files))
    audio_row, feature_row = read_rows(tmp_path, "en", ["de"])
    assert summarize_texts([audio_row, feature_row]) == [
        ("dev", "Hello", {"de": '"Hallo'}),
        ("dev", "", {"de": "Ja"}),
    ]
    assert measure_span_pitch_hz(audio_row.audio) == 600
    assert (feature_row.audio, feature_row.features.frames, feature_row.features.kind) == (
        None,
        3,
        "fairseq-fbank",
    )
    assert (feature_row.features.load() == features).all()


def encode_cuts(source, **supervision):
    supervisions = [{"id": "s", "start": 0.25, "duration": 0.5, "channel": 1} | supervision]
    recording = {"id": "r", "sources": [{"channels": [0, 1]} | source]}
    return gzip.compress(
        json.dumps({"start": 1, "supervisions": supervisions, "recording": recording}).encode()
    )


@pytest.mark.parametrize(
    ("supervision", "transcript"),
    [
        ({"text": "Hallo", "language": "de"}, ""),
        ({"text": "Hi", "language": "English", "custom": {"translated_text": "Hallo"}}, "Hi"),
        ({"text": "Hi", "custom": {"translated_text": {"deu": "Hallo", "fr": "Salut"}}}, "Hi"),
    ],
)
def test_lhotse_translation_is_read_from_text_or_custom_field(supervision, transcript, tmp_path):
    stereo = np.stack([generate_tone(2, 300), generate_tone(2, 700)], 1)
    write_files(
        tmp_path,
        {
            "cuts_dev.jsonl.gz": encode_cuts({"type": "file", "source": "a.wav"}, **supervision),
            "a.wav": stereo,
        },
    )
    (row,) = read_rows(tmp_path, "en", ["de"])
    assert summarize_texts([row]) == [("dev", transcript, {"de": "Hallo"})]
    assert (row.audio.start_s, row.audio.duration_s, measure_span_pitch_hz(row.audio)) == (1.25, 0.5, 700)


@pytest.mark.parametrize(
    ("kind", "message"), [("command", "`run_commands`"), ("url", "line 1: it is not a plain")]
)
def test_lhotse_command_and_url_sources_are_rejected(kind, message, tmp_path):
    write_files(tmp_path, {"cuts.jsonl.gz": encode_cuts({"type": kind, "source": "true"}, text="Hi")})
    with pytest.raises(DataError, match=message):
        read_rows(tmp_path, "en")


def test_mboshi_keeps_case_and_tones(tmp_path):
    files = {
        "abiayi_1.mb": "Wa a\u0301mi itsωώ\n",
        "abiayi_1.fr": "Il a dit.\n",
        "abiayi_1.fr.cleaned": "il a dit\n",
    }
    write_files(tmp_path / "full_corpus_newsplit/dev", files | {"abiayi_1.opus": b"", "martial_2.mb": "Dá"})
    first, second = read_rows(tmp_path)
    assert summarize_texts([first, second]) == [
        ("dev", "Wa ámi itsωώ", {"fr": "Il a dit."}),
        ("dev", "Dá", {"fr": ""}),
    ]
    assert (first.source, first.speaker, first.audio.path[-6:]) == ("mdw", "abiayi", "1.opus")


def test_unknown_layout_and_missing_path_are_reported(tmp_path):
    with pytest.raises(DataError, match="has no known layout"):
        read_rows(tmp_path)
    with pytest.raises(DataError, match="No such file"):
        read_rows(tmp_path / "missing")
    with pytest.raises(ConfigError, match="did you mean 'must-c'"):
        read_rows(tmp_path, layout="mustc")
