"""The audio tracks of a container, and their order of preference."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import av
from av.stream import Disposition

from st.errors import ConfigError, LanguageError
from st.languages import get_language_name, parse_language, parse_language_tag

_SECONDARY = Disposition.comment | Disposition.visual_impaired | Disposition.descriptions
_NO_LANGUAGE_TAGS = ("und", "mul", "mis", "zxx", "qaa")


@dataclass(frozen=True)
class AudioTrack:
    index: int  # among the audio tracks, from 0
    language: str | None  # from the track's tag
    stream_id: int
    channel_count: int
    is_default: bool
    is_secondary: bool  # a commentary or an audio description

    def __str__(self) -> str:
        return f"{self.index} ({get_language_name(self.language) if self.language else 'untagged'})"


def list_tracks(container: av.container.InputContainer) -> list[AudioTrack]:
    """Return the audio tracks that FFmpeg has a decoder for."""
    default_stream = container.streams.best("audio")
    return [
        AudioTrack(
            index,
            _parse_track_language(stream.language),
            stream.id,
            stream.cctx.channels,
            is_default=default_stream is not None and stream.index == default_stream.index,
            is_secondary=bool(stream.disposition & _SECONDARY),
        )
        for index, stream in enumerate(container.streams.audio)
        if stream.cctx is not None
    ]


def rank_tracks(tracks: Iterable[AudioTrack], languages: Collection[str] = ()) -> list[AudioTrack]:
    """Sort `tracks` by their metadata: those tagged with one of `languages`, then the untagged ones."""

    def get_sort_key(track: AudioTrack) -> tuple[bool, ...]:
        is_other_language = bool(languages and track.language and track.language not in languages)
        return is_other_language, track.is_secondary, track.language not in languages, not track.is_default

    return sorted(tracks, key=get_sort_key)


def find_equivalent_track(tracks: Iterable[AudioTrack], reference: AudioTrack) -> AudioTrack | None:
    """Return the track that continues `reference` in another part of a concatenated file."""

    def get_similarity(track: AudioTrack) -> tuple[bool, ...]:
        return (
            track.language == reference.language,
            track.is_secondary == reference.is_secondary,
            track.stream_id == reference.stream_id,
            track.index == reference.index,
        )

    return max(tracks, key=get_similarity, default=None)


def parse_track_selector(selector: int | str | None) -> int | str | None:
    """Return a track index or a language code. None and `auto` mean automatic selection."""
    if selector is None or (text := str(selector).strip().lower()) == "auto":
        return None
    if text.isascii() and text.isdigit() and len(text) < 10:
        return int(text)
    try:
        return parse_language(text)
    except LanguageError:
        raise ConfigError(
            f"The audio track cannot be {text[:40]!r}: give an index from 0, or a language such as en."
        ) from None


def format_tracks(tracks: Iterable[AudioTrack]) -> str:
    return ", ".join(map(str, tracks))


def _parse_track_language(tag: str | None) -> str | None:
    """Return the language code for a track's `tag`, or None if the tag names no single language."""
    tag = (tag or "und").partition(",")[0].lower()  # MPEG-TS may list several
    return None if tag in _NO_LANGUAGE_TAGS else parse_language_tag(tag)
