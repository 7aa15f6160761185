"""Formats cues as SRT and WebVTT.

Only the timestamps come from pysubs2. Its writers treat cue text as SubStation markup, so they delete text
in braces, leave < and & unescaped, and omit the speaker.
"""

import html
import re
from collections.abc import Sequence

from pysubs2.formats.subrip import SubripFormat
from pysubs2.formats.webvtt import WebVTTFormat

from st.text.subtitles.cues import Cue


def format_srt(cues: Sequence[Cue]) -> str:
    """Return `cues` as an SRT file, which has no speakers."""
    return "".join(
        f"{number}\n{_format_timing_line(cue, SubripFormat)}\n{_replace_srt_markup(cue.text)}\n\n"
        for number, cue in enumerate(cues, 1)
    )


def format_vtt(cues: Sequence[Cue]) -> str:
    """Return `cues` as a WebVTT file, with a voice tag for each cue that has a speaker."""
    return "WEBVTT\n\n" + "".join(
        f"{_format_timing_line(cue, WebVTTFormat)}\n{_format_vtt_text(cue)}\n\n" for cue in cues
    )


def _format_vtt_text(cue: Cue) -> str:
    voice_tag = f"<v {html.escape(cue.speaker, quote=False)}>" if cue.speaker else ""
    return voice_tag + html.escape(cue.text, quote=False)


def _format_timing_line(cue: Cue, format: type[SubripFormat]) -> str:
    return " --> ".join(format.ms_to_timestamp(round(1000 * time_s)) for time_s in (cue.start_s, cue.end_s))


def _replace_srt_markup(text: str) -> str:
    """Replace what players would parse as a tag or a timing line with similar glyphs: SRT has no escapes."""
    text = re.sub(r"<(?=[/\w])", "‹", text.replace("-->", "→"))
    return text.replace("{", "｛").replace("}", "｝").replace("\\", "∖")
