"""`st translate` on directories: ordering, resumption and invalid arguments."""

import os
import shutil
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from st.batch.model_settings import find_setting_checkpoint
from st.models.checkpoint import Checkpoint
from st.utils.code_hash import hash_code
from tests.support.archives import TINY_OPTIONS, read_outputs, write_talks
from tests.support.commands import assert_cli_error, call_st
from tests.support.paths import TEST_DATA
from tests.support.recordings import RATE, write_audio

PLUGIN_SOURCE = """
from st.mt.text_translator import TextTranslator

class Uppercase(TextTranslator):
    def translate(self, text, source_lang, target_lang):
        return text.upper()
"""


@pytest.fixture(autouse=True)
def talks(english, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_talks(english)


def translate_and_list_rewritten(*options):
    """Translate talks/ into out/, and return the initials of the recordings whose outputs were written."""
    inodes = {file: file.stat().st_ino for file in Path("out").rglob("*.en.*")}
    result = call_st("translate", "talks", *TINY_OPTIONS, "--output", "out", *options)
    assert result.returncode == 0, result.stderr
    return {file.name[0] for file in Path("out").rglob("*.en.*") if inodes.get(file) != file.stat().st_ino}


def test_directory_prints_the_results_of_its_files_in_order():
    expected = call_st("translate", "talks/a.wav", "talks/b.mp4", "talks/may/c.flac", *TINY_OPTIONS).stdout
    assert expected.startswith("==> talks/a.wav (en) <==\nGood morning")
    assert call_st("translate", "talks", *TINY_OPTIONS).stdout == expected


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["empty"], "empty holds no audio or video files"),
        (["talks", "--output", "a.srt"], "give --output a directory"),
        (["talks", "--speak", "talks/dubs"], "give --speak a directory apart from talks"),
        (["talks", "--cluster", "local"], "Give --cluster the HOST:PORT"),
    ],
)
def test_invalid_arguments_give_a_one_line_error(arguments, advice):
    Path("empty").mkdir()
    assert_cli_error(call_st("translate", *arguments, *TINY_OPTIONS), advice)


class TestResumption:
    def test_only_missing_or_stale_outputs_are_rewritten(self, english):
        assert translate_and_list_rewritten() == {"a", "b", "c"}
        shutil.copy("talks/a.wav", "talks/d.wav")
        status = Path("talks/a.wav").stat()
        write_audio(Path("talks/a.wav"), english[RATE : 4 * RATE])  # the same size
        os.utime("talks/a.wav", ns=(status.st_atime_ns, status.st_mtime_ns))
        Path("out/b.en.txt").write_text("Truncat")
        assert translate_and_list_rewritten() == {"a", "b", "d"}
        assert translate_and_list_rewritten("--threads", 1, "--mt-timeout", 99) == set()

    def test_changed_settings_or_code_invalidate_the_outputs(self, monkeypatch):
        shutil.rmtree("talks/may")
        Path("talks/b.mp4").unlink()
        for term in ("Morning", "Welcome"):
            Path("terms.csv").write_text(term)
            assert translate_and_list_rewritten("--glossary", "terms.csv") == {"a"}
        for options in ((), ("--beam", 2), ("--mark-doubtful",)):
            assert translate_and_list_rewritten(*options) == {"a"}
        monkeypatch.setattr("st.batch.provenance.hash_code", lambda _: "edited")
        assert translate_and_list_rewritten("--mark-doubtful") == {"a"}

    def test_another_revision_of_a_default_translator_invalidates_the_output(self, monkeypatch):
        monkeypatch.setattr(
            "st.mt.seq2seq_translator.select_default_translator", lambda *_: "google-t5/t5-small"
        )
        assert translate_and_list_rewritten("--target", "de") == {"a", "b", "c"}
        receipt = next(Path("out/.st-receipts").iterdir())
        revision = find_setting_checkpoint("mt", "google-t5/t5-small").revision
        receipt.write_text(receipt.read_text().replace(revision, "older"))
        assert len(translate_and_list_rewritten("--target", "de")) == 1

    def test_code_of_a_plugin_translator_invalidates_the_output_but_a_comment_does_not(self, monkeypatch):
        shutil.rmtree("talks/may")
        Path("talks/b.mp4").unlink()
        monkeypatch.syspath_prepend(Path.cwd())
        for addition, expected in (("", {"a"}), ("# A comment.", set()), ("VERSION = 2", {"a"})):
            Path("resumed_plugin.py").write_text(PLUGIN_SOURCE + addition)
            hash_code.cache_clear()  # as in a new process
            assert (
                translate_and_list_rewritten("--target=de", "--mt=en-de=resumed_plugin:Uppercase") == expected
            )
        assert Path("out/a.de.txt").read_text().startswith("GOOD MORNING")

    def test_incomplete_output_is_marked_partial_and_never_skipped(self):
        content = Path("talks/a.wav").read_bytes()
        Path("talks/a.wav").write_bytes(content[:70_000])
        for _ in range(2):
            result = call_st("translate", "talks", *TINY_OPTIONS, "--output", "out")
            assert "a.wav is cut short" in result.stderr
            assert set(read_outputs("out")) == {"a.en.partial.txt", "b.en.txt", "may/c.en.txt"}
        Path("talks/a.wav").write_bytes(content)
        assert translate_and_list_rewritten() == {"a"}
        assert not Path("out/a.en.partial.txt").exists()

    def test_named_files_create_no_resume_index(self):
        call_st("translate", "talks/a.wav", *TINY_OPTIONS, "--output", "out/")
        assert list(Path("out").iterdir()) == [Path("out/a.en.txt")]


class TestWithoutACluster:
    def test_unreachable_address_gives_a_one_line_error(self):
        with socket.socket() as closed_socket:  # bound, but not listening
            closed_socket.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{closed_socket.getsockname()[1]}"
            result = call_st("translate", "talks", *TINY_OPTIONS, "--cluster", address)
        assert_cli_error(result, "No Ray cluster")

    def test_missing_ray_names_the_extra(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "ray", None)
        result = call_st("translate", "talks", *TINY_OPTIONS, "--cluster", "auto")
        assert_cli_error(result, "needs the cluster extra: run `pip install")

    def test_node_removes_the_temporary_files_of_a_killed_copy(self, tmp_path, monkeypatch):
        from st.batch.executors.system_bundle import BundledModel  # it imports Ray, which is slow

        monkeypatch.setenv("ST_CACHE", str(tmp_path / "cache"))
        checkpoint = Checkpoint("./absent-on-this-node", TEST_DATA / "trained-v1/part-translator")
        model = BundledModel(
            "mt", checkpoint.name, checkpoint.revision, checkpoint.directory, checkpoint.list_files()
        )
        remote_files = SimpleNamespace(open=lambda path: Path(path).open("rb"))  # noqa: SIM115
        copy = Path(model.ensure_local_copy(remote_files))
        (copy / ".st-1-2-3.partial").touch()
        assert model.ensure_local_copy(remote_files) == str(copy)
        assert {file.name for file in copy.iterdir()} == {file.name for file in checkpoint.list_files()}
