"""The stored format of a manifest, and the errors for invalid rows."""

import pytest

from st.audio.spans import Span
from st.errors import DataError
from st.manifest import Features, Row, read_manifest, serialize_row
from tests.support.corpora import write_files
from tests.support.paths import TEST_DATA

VERSION_1_MANIFEST = TEST_DATA / "manifest-v1.jsonl"


def test_version_1_fixture_round_trips_byte_for_byte():
    full_row, minimal_row = read_manifest(VERSION_1_MANIFEST)
    assert full_row == Row(
        id="talk_0",
        split="train",
        source="de",
        speaker="anna",
        audio=Span(str(VERSION_1_MANIFEST.parent / "audio.zip"), 0.5, 2.25, 1, (64, 1000)),
        transcript="Schön.",
        translations={"en": "Nice.", "zh": "好。"},
        target_speech={"en": Span("/speech/0.wav", duration_s=1.5)},
        features=Features(
            str(VERSION_1_MANIFEST.parent / "features/0.bin"), (0, 36128), 225, "whisper-log-mel-80"
        ),
    )
    assert (
        b"".join(serialize_row(row, str(VERSION_1_MANIFEST.parent)) for row in (full_row, minimal_row))
        == VERSION_1_MANIFEST.read_bytes()
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"version":2,"id":"a","source":"de"}', "later release"),
        ('{"id":"a","source":"de","translation":{}}', "did you mean 'translations'"),
        ("id,audio", "not a JSON object"),
    ],
)
def test_invalid_row_error_has_the_line_number_and_the_cause(line, message, tmp_path):
    with pytest.raises(DataError, match=f"line 2: .*{message}"):
        list(read_manifest(write_files(tmp_path, {"a.jsonl": "\n" + line}) / "a.jsonl"))
