"""A derived manifest is rewritten only if its input or its settings changed, or it is unfinished."""

import json

import pytest

from data_prep.synthetic.derived_manifests import write_derived_manifests
from st.errors import DataError
from st.manifest import read_manifest
from st.utils.hashing import hash_file


def is_rewritten(input_path, output_directory, settings):
    """Derive a copy of the manifest `input_path`, and return whether its rows were generated."""
    calls = []

    def copy_rows(path, manifest):
        calls.append(manifest)
        return read_manifest(path)

    write_derived_manifests([input_path], output_directory, settings, copy_rows)
    return bool(calls)


def test_version_1_record_is_up_to_date_until_the_settings_change(text, tmp_path):
    (tmp_path / "valid.jsonl").touch()
    (tmp_path / ".valid.inputs").write_text(
        json.dumps([hash_file(text / "valid.jsonl"), ["distil", ["é"], 4]])
    )
    assert not is_rewritten(text / "valid.jsonl", tmp_path, ["distil", ("é",), 4])
    assert is_rewritten(text / "valid.jsonl", tmp_path, ["distil", ("é",), 5])


def test_manifest_is_rewritten_after_a_failed_run_with_other_settings(text, tmp_path):
    def raise_error(path, manifest):
        raise DataError("The run failed.")

    assert [is_rewritten(text / "valid.jsonl", tmp_path, "old") for _ in range(2)] == [True, False]
    with pytest.raises(DataError):
        write_derived_manifests([text / "valid.jsonl"], tmp_path, "new", raise_error)
    assert is_rewritten(text / "valid.jsonl", tmp_path, "old")
