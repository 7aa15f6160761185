"""Models and checkpoints from earlier releases stay valid, so an upgrade retrains nothing."""

import json

from st.training.output_directory import OutputDirectory

INPUTS = {"data": ["9104"], "task": ("mt",), "speeds": (0.9, 1.1), "learning_rate": 1e-9, "streaming": True}


def test_version_1_record_is_up_to_date_until_an_input_or_a_file_changes(tmp_path):
    record = {"version": 1, "command": "train", "files": ["model.safetensors"], "inputs": INPUTS}
    (tmp_path / "training.json").write_text(json.dumps(record, indent=1) + "\n")
    (tmp_path / "model.safetensors").touch()
    assert OutputDirectory(tmp_path, "train", dict(reversed(INPUTS.items()))).is_up_to_date
    assert not OutputDirectory(tmp_path, "train", INPUTS | {"seed": 2}).is_up_to_date
    (tmp_path / "model.safetensors").unlink()
    assert not OutputDirectory(tmp_path, "train", INPUTS).is_up_to_date


def test_checkpoint_directory_keeps_its_version_1_name(tmp_path):
    assert OutputDirectory(tmp_path, "train", INPUTS).work_directory == tmp_path / "checkpoints/6fc5fe3f87e0"
