"""No model, manifest or recipe runs code unless the user opts in. Each payload would only touch a file."""

import json
import os
import pickle
import socket
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import transformers

import st
from data_prep.units.encoder import SpeechEncoder
from st.audio.recording import Recording
from st.audio.spans import Span, read_spans
from st.errors import AudioError, ModelError, VoiceError
from st.manifest import Features, Row, write_manifest
from st.models.checkpoint import find_checkpoint
from st.pipeline.config import read_config
from st.tts.voices import Voices
from tests.support import random_models
from tests.support.commands import assert_cli_error, call_st, run_st
from tests.support.corpora import generate_tone, use_thread_workers, write_files
from tests.support.paths import ROOT
from tests.support.phrases import build_train_command, call_st_checked, generate_rows


@pytest.fixture(autouse=True)
def marker_file(tmp_path):
    """The file that a payload creates. It must not exist after a test."""
    yield tmp_path / "ran"
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def payload(marker_file):
    class Touch:
        def __reduce__(self):
            return Path.touch, (marker_file,)

    pickle.loads(pickle.dumps(Touch()))
    marker_file.unlink()  # this proves that the payload works when it is unpickled
    return Touch()


@pytest.fixture
def script(marker_file):
    return f"open({str(marker_file)!r}, 'w')\n"


class TestModels:
    @pytest.mark.parametrize("is_zip", [True, False])
    def test_pickled_weights_may_hold_only_tensors(self, is_zip, payload, tmp_path):
        weights = random_models.save_marian(tmp_path) / "pytorch_model.bin"
        torch.save(torch.load(weights) | {"more": payload}, weights, _use_new_zipfile_serialization=is_zip)
        with pytest.raises(ModelError, match="damaged or incomplete"):
            st.load(mt=tmp_path, precision="fp32", device="cpu")

    @pytest.fixture
    def encoder(self, tmp_path):
        sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32, "conv_dim": [8] * 7}
        transformers.HubertModel(transformers.HubertConfig(num_hidden_layers=1, **sizes)).save_pretrained(
            tmp_path
        )
        return lambda: SpeechEncoder(find_checkpoint(str(tmp_path), needs_tokenizer=False), 1, "cpu")

    def test_encoder_config_cannot_load_code(self, encoder, script, tmp_path):
        expected, config = encoder()(generate_tone(1)), json.loads((tmp_path / "config.json").read_text())
        config["auto_map"] = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
        # Either would fail to load if it were applied. A name on the hub would be fetched and run.
        config |= {"attn_implementation": "own_kernel", "quantization_config": {"quant_method": "awq"}}
        write_files(tmp_path, {"config.json": json.dumps(config), "own.py": script})
        np.testing.assert_array_equal(encoder()(generate_tone(1)), expected)

    def test_encoder_pickle_may_hold_only_tensors(self, encoder, payload, tmp_path):
        (tmp_path / "model.safetensors").unlink()
        torch.save({"more": payload}, tmp_path / "pytorch_model.bin")
        with pytest.raises(ModelError, match="damaged or incomplete"):
            encoder()

    def test_voice_cannot_load_a_custom_operator(self, script, tmp_path):
        x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in "xy")
        node = onnx.helper.make_node("PyOp", ["x"], ["y"], domain="own", module=str(tmp_path / "own"))
        operators = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("own", 1)]
        model = onnx.helper.make_model(
            onnx.helper.make_graph([node], "voice", [x], [y]), opset_imports=operators, ir_version=10
        )
        config = {"espeak": {"voice": "en"}, "audio": {"sample_rate": 16_000}, "phoneme_id_map": {}}
        config |= {"num_symbols": 1, "num_speakers": 1}
        files = {"a.onnx": model.SerializeToString(), "a.onnx.json": json.dumps(config), "own.py": script}
        with pytest.raises(VoiceError, match="does not load") as error_info:
            Voices(write_files(tmp_path, files) / "a.onnx").get("en")
        assert "not a registered function" in str(error_info.value.__cause__)


class TestManifests:
    def test_features_are_never_unpickled(self, payload, tmp_path):
        np.save(tmp_path / "a.npy", np.array([[payload]]), allow_pickle=True)
        with pytest.raises(AudioError, match="has no features"):
            Features(str(tmp_path / "a.npy"), (0, (tmp_path / "a.npy").stat().st_size), 1, "any").load()

    def test_audio_path_is_never_a_command_protocol_or_pipe(self, marker_file, tmp_path):
        audio_path = write_files(tmp_path, {"a.wav": generate_tone(1)}) / "a.wav"
        os.mkfifo(tmp_path / "pipe")
        for path in (
            f"touch {marker_file} |",
            f"concat:{audio_path}|{audio_path}",
            f"cache:{audio_path}",
            f"{audio_path}\0",
            tmp_path / "pipe",
        ):
            for packed in (None, (0, 100)):
                assert isinstance(next(read_spans([Span(str(path), packed=packed)])), AudioError), path

    def test_playlist_opens_no_connection(self, tmp_path):
        with socket.create_server(("127.0.0.1", 0)) as server:
            url = f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3"
            files = {"a.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"}
            write_files(tmp_path, files | {"a.wav": f"ffconcat version 1.0\nfile '{url}'\n"})
            for path in (url, tmp_path / "a.m3u8", tmp_path / "a.wav"):
                assert isinstance(next(read_spans([Span(str(path))])), AudioError)
                with pytest.raises(AudioError):
                    list(Recording(path).blocks(1))
            server.setblocking(False)
            with pytest.raises(BlockingIOError):
                server.accept()

    def test_live_playlist_and_pipe_do_not_block(self, tmp_path):
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:900\n#EXTINF:1,\na.mp3\n"
        write_files(tmp_path, {"a.mp3": generate_tone(1), "live.m3u8": playlist, "a.txt": "Ja"})
        assert "is a playlist" in str(next(read_spans([Span(str(tmp_path / "live.m3u8"))])))
        with pytest.raises(AudioError, match="is a playlist"):
            Recording(tmp_path / "live.m3u8")
        os.mkfifo(tmp_path / "pipe")
        write_manifest(tmp_path / "a.jsonl", [Row(id="a", source="de", transcript="Ja", audio=Span("pipe"))])
        assert (
            "100.0"
            in call_st_checked("evaluate", tmp_path / "a.jsonl", "--hypotheses", tmp_path / "a.txt").stdout
        )

    def test_text_is_escaped_in_the_report(self, marker_file, tmp_path):
        line = f"{{{{ cycler.__init__.__globals__.os.mkdir('{marker_file}') }}}} <script>1</script>"
        file = write_files(tmp_path, {"a.txt": line}) / "a.txt"
        call_st_checked(
            "evaluate", "--references", file, "--hypotheses", file, "--target=en", "--output", tmp_path
        )
        report = (tmp_path / "report.html").read_text()
        assert ("cycler" in report, "<script>1" in report) == (True, False)


class TestRecipes:
    @pytest.fixture
    def run_recipe(self, marker_file, tmp_path):
        corpus = {
            "wav.scp": f"a touch '{marker_file}'; cat '{tmp_path}/a.wav' |\n",
            "text": "a Ja\n",
            "a.wav": generate_tone(1),
        }

        def run_recipe(stage, *overrides):
            settings = "settings: {sure: true, group: {run-commands: yes}, features: false}"
            write_files(tmp_path, corpus | {"recipe.yaml": f"{settings}\nstages:\n  - {stage}\n"})
            with use_thread_workers():
                return call_st("run", tmp_path / "recipe.yaml", *overrides, "--output", tmp_path / "out")

        return run_recipe

    PREPARE = 'prepare: {corpora: "${recipe}", source: de, output: "${output}", %s}'

    @pytest.mark.parametrize(
        "option",
        ["run_commands: true", 'run-commands: ["${sure}"]', '<<: "${group}"', 'run_commands: "${features}"'],
    )
    def test_recipe_cannot_set_run_commands(self, option, run_recipe):
        assert_cli_error(run_recipe(self.PREPARE % option, "features=true"), "add prepare.run_commands=")

    def test_recipe_cannot_inject_run_commands_flag(self, run_recipe):
        assert_cli_error(run_recipe(self.PREPARE % "run_comm: true"), "Unknown option")
        assert "if you trust them" in run_recipe(self.PREPARE % "split: --run-commands").stderr
        injected = (self.PREPARE % "").replace('"${recipe}"', '["${recipe}", --, --run-commands]')
        assert "if you trust them" in run_recipe(injected).stderr

    def test_override_can_set_run_commands(self, run_recipe, marker_file):
        assert run_recipe(self.PREPARE % "run_commands: true", "prepare.run_commands=true").returncode == 0
        marker_file.unlink()

    @pytest.mark.parametrize("stage", ["evaluate", "compare"])
    @pytest.mark.parametrize(("key", "name"), [("comet", "own.ckpt"), ("comet", "no"), ("cluster", "own")])
    def test_recipe_cannot_name_a_source_of_pickles(self, stage, key, name, run_recipe):
        assert_cli_error(
            run_recipe(f"{stage}: {{{key}: {name}}}"), f"add {stage}.{key}={name} to the command"
        )

    @pytest.mark.parametrize(
        "url", ["HTTPS://chat.invalid/v1", "http://localhost.invalid", "http://localhost:1@chat.invalid/"]
    )
    def test_recipe_and_system_file_cannot_name_a_remote_endpoint(self, url, run_recipe, tmp_path):
        assert_cli_error(run_recipe(f"translate: {{files: a.wav, target: en, mt: '{url}'}}"), "translate.mt=")
        write_files(tmp_path, {"system.yaml": f"mt: '{url}'"})
        stage = f"translate: {{files: '{tmp_path}/a.wav', target: en, system: '{tmp_path}'}}"
        assert f"if you trust it, give --mt '{url}'" in run_recipe(stage).stderr
        assert read_config(tmp_path, mt=url).mt == url

    @pytest.mark.parametrize("url", ["http://localhost:8080/v1", "http://127.0.0.1", "http://[::1]:80/"])
    def test_system_file_may_name_a_local_endpoint(self, url, tmp_path):
        assert read_config(write_files(tmp_path, {"system.yaml": f"mt: '{url}'"})).mt == url

    @pytest.mark.parametrize("option", ['output: "${output}/../ran"', 'speak: "${recipe}/ran"', "speak: no"])
    def test_recipe_cannot_write_outside_its_output_directory(self, option, run_recipe):
        assert_cli_error(run_recipe(f"translate: {{files: a.wav, target: en, {option}}}"), "is outside")

    def test_yaml_tags_are_rejected(self, marker_file, run_recipe, tmp_path):
        tag = f"!!python/object/apply:os.mkdir ['{marker_file}']"
        assert_cli_error(run_recipe(self.PREPARE % f"split: {tag}"), "takes no tag")
        write_files(
            tmp_path, {"system.yaml": f"model: {tag}", "segments.yaml": f"- {{wav: {tag}}}", "a.txt": "Ja"}
        )
        assert_cli_error(
            call_st("translate", tmp_path / "a.wav", "--target=en", "--system", tmp_path), "no tag"
        )
        scoring_options = [f"--{name}={tmp_path / 'a.txt'}" for name in ("references", "hypotheses")]
        result = call_st(
            "evaluate", *scoring_options, "--segments", tmp_path / "segments.yaml", "--target=de"
        )
        assert_cli_error(result, "only plain values")


class TestPluginReferences:
    """The module is importable, so only the missing permission stops it."""

    @pytest.fixture(autouse=True)
    def plugin_module(self, script, tmp_path, monkeypatch):
        write_files(tmp_path, {"packages/payload_plugin.py": script, "a.wav": generate_tone(1)})
        monkeypatch.syspath_prepend(tmp_path / "packages")
        monkeypatch.chdir(tmp_path)
        yield
        sys.modules.pop("payload_plugin", None)

    SETTINGS = ("model: payload_plugin:Class", "mt: payload_plugin:Class", "mt: en-de=payload_plugin:Class")
    TRANSLATE = "translate: {files: a.wav, source: en, target: de, %s}"

    def run_recipe(self, stage, *overrides):
        Path("recipe.yaml").write_text(f"stages:\n  - {stage}\n")
        with use_thread_workers():
            return call_st("run", "recipe.yaml", *overrides)

    @pytest.mark.parametrize("setting", [*SETTINGS, "policy: payload_plugin:Class"])
    def test_system_file_cannot_load_code(self, setting):
        Path("system.yaml").write_text(setting)
        result = call_st("translate", "a.wav", "--source=en", "--target=de", "--system=system.yaml")
        assert_cli_error(result, "would import code")

    @pytest.mark.parametrize(
        "stage",
        [*map(TRANSLATE.__mod__, SETTINGS), "serve: {port: 0, policy: payload_plugin:Class}"],
    )
    def test_recipe_cannot_load_code(self, stage):
        result = self.run_recipe(stage)
        assert (result.returncode, "would import code" in result.stderr) == (1, True), result.stderr

    def test_recipe_cannot_load_code_in_a_stage_process(self, tmp_path):
        Path("recipe.yaml").write_text("stages: [{serve: {port: 0, policy: payload_plugin:Class}}]")
        search_path = os.pathsep.join([str(tmp_path / "packages"), str(ROOT)])
        assert "would import code" in run_st("run", "recipe.yaml", PYTHONPATH=search_path).stderr

    def test_typed_override_can_load_code(self, marker_file):
        result = self.run_recipe("serve: {port: 0}", "serve.policy=payload_plugin:Class")
        assert "has no attribute" in result.stderr
        marker_file.unlink()


class TestWorkingDirectory:
    """By default, Python lets its files shadow the modules of the processes that a command starts."""

    @pytest.fixture
    def directory(self, script, tmp_path, monkeypatch):
        monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
        monkeypatch.chdir(
            write_files(tmp_path, {f"{name}.py": script for name in ("multiprocessing", "torch")})
        )
        for split in ("train", "valid"):
            write_manifest(tmp_path / f"{split}.jsonl", list(generate_rows(split))[:9])
        return tmp_path

    def test_prepare_workers_import_nothing_from_it(self, directory):
        call_st_checked("prepare", "train.jsonl", "--workers=1", "--vocabulary=char", "--output=out")

    def test_evaluation_worker_imports_nothing_from_it(self, directory):
        """The error proves that the worker process started, because it loads the system."""
        result = call_st("evaluate", "valid.jsonl", "--target=en", "--mt", directory)
        assert_cli_error(result, "lacks config.json")

    def test_torchrun_imports_nothing_from_it(self, directory, monkeypatch):
        """A stub replaces torchrun, and is started in the same way."""
        (directory / "probe").mkdir()
        write_files(
            directory / "probe", {"torch/__init__.py": "", "torch/distributed/run.py": "raise SystemExit(7)"}
        )
        monkeypatch.setenv("PYTHONPATH", str(directory / "probe"))
        assert call_st(*build_train_command("model", [directory], task="mt", processes=2)).returncode == 7
