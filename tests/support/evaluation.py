"""A four-sentence talk and other helpers for the tests of evaluation."""

import json
import shutil

import yaml

from tests.support.commands import call_st
from tests.support.corpora import use_thread_workers
from tests.support.recordings import GERMAN

# The start and duration in seconds, the German transcript and the English reference.
SENTENCES = [
    (0.1, 2.9, "Guten Morgen und herzlich willkommen.", "Good morning and welcome."),
    (
        3.0,
        3.3,
        "Heute sprechen wir über Musik und Geschichte.",
        "Today we talk about <b>music</b> and history.",
    ),
    (6.3, 2.7, "Ich freue mich sehr auf diesen Tag.", "I am really looking forward to this day."),
    (9.1, 2.7, "Vielen Dank, dass Sie alle gekommen sind.", "Thank you very much for all coming."),
]


def write_talk(parent_directory):
    """Write `SENTENCES` and their recording as a corpus under `parent_directory`, and return its path."""
    directory = parent_directory / "de-1"
    directory.mkdir()
    shutil.copy(GERMAN, directory / "de-1.opus")
    spans = [{"wav": "de-1.opus", "offset": start, "duration": length} for start, length, _, _ in SENTENCES]
    (directory / "segments.yaml").write_text(yaml.safe_dump(spans))
    for lang, column in (("de", 2), ("en", 3)):
        (directory / f"text.{lang}").write_text("".join(f"{sentence[column]}\n" for sentence in SENTENCES))
    return directory


def write_json_lines(path, entries):
    path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    return path


def parse_systems(results_json):
    """Return the systems in the text of results.json, by name."""
    return {system["name"]: system for system in json.loads(results_json)["systems"]}


def call_st_on_threads(*arguments):
    """Run st in this process, with threads instead of worker processes."""
    with use_thread_workers():
        return call_st(*arguments)
