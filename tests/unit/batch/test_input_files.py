from pathlib import Path

from st.batch.input_files import InputFiles


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def list_output_stems(*paths):
    return [file.output_stem for file in InputFiles(paths).scan_directories()]


def test_each_recording_in_a_directory_gets_a_distinct_stem(tmp_path):
    names = ("a.wav", "a.mp3", "a.mp3.wav", "b.mp4", "notes.pdf", ".hidden.wav", "may/A.WAV", "may/c.flac")
    create_files(talks := tmp_path / "talks", *names)
    (talks / "may/cycle").symlink_to("..")
    assert list_output_stems(talks) == ["a.mp3", "a.mp3.wav", "a.wav", "b", "may/A", "may/c"]
    assert list_output_stems(talks, Path("other.wav"))[0] == "talks/a.mp3"


def test_directories_whose_names_would_nest_get_distinct_stems(tmp_path):
    create_files(tmp_path, "old/2023/jan/a.wav", "old/2024/jan/a.wav", "new/2023/jan/a.wav")
    stems = list_output_stems(*(tmp_path / name for name in ("old/2023/jan", "old/2024/jan", "new/2023")))
    assert stems == ["old/2023/jan/a", "old/2024/jan/a", "new/2023/jan/a"]
