"""Transcripts with speaker names."""

import pysubs2

from st.events import Word
from st.text.caption import Caption
from streaming.rooms import export
from streaming.rooms.line import Line


def test_export_sorts_entries_trims_overlaps_and_marks_low_confidence():
    def build_line(line_id, speaker, text, start_s, confidence):
        caption = Caption.from_words([Word(text, start_s, start_s + 1.4, confidence)])
        return Line(line_id, speaker, "en", start_s, start_s + 1.4, {"en": caption}, True, {"en"})

    entries = export.build_entries(
        [build_line(0, "B", " No.", 3601.5, 0.2), build_line(1, "A", " Yes?", 3600, 0.9)], "en", True
    )
    assert export.render_transcript(entries, "en", "txt") == "[01:00:00] A: Yes?\n[01:00:01] B: No(?).\n"
    first, second = pysubs2.SSAFile.from_string(export.render_transcript(entries, "en", "srt"))
    assert (first.end, second.start) == (3_601_420, 3_601_500)


def test_srt_names_overlapping_speakers_at_each_change():
    def build_entry(speaker, start_s):
        return export.TranscriptEntry(
            speaker,
            [
                Word(" Words go here.", start_s + offset_s, start_s + offset_s + 1, 1)
                for offset_s in (0, 4, 8)
            ],
        )

    cues = pysubs2.SSAFile.from_string(
        export.render_transcript([build_entry("A", 0), build_entry("B", 2)], "en", "srt")
    )
    assert [cue.plaintext for cue in cues] == ["A: Words go here.", "B: Words go here."] * 3
