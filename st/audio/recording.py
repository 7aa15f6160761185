"""Reads the audio of any audio or video file in blocks."""

import math
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from st.audio.decoder import TrackDecoder
from st.audio.media_file import MediaFile
from st.audio.samples import Samples
from st.audio.speech_sample import SpeechSample, find_speech_track, sample_speech
from st.audio.tracks import AudioTrack, format_tracks, rank_tracks
from st.errors import AudioError
from st.gaps import DamagedAudioError, Gap

_SAMPLE_BLOCK_S = 10
_MAX_LISTED_TIMES = 10


class Recording:
    """An audio or video file, which can be read once as mono float32 samples at 16 kHz."""

    def __init__(
        self, path: str | os.PathLike[str], content: BinaryIO | None = None, channel: int | None = None
    ) -> None:
        """Open the file at `path`, or raise `AudioError`.

        With `content`, such as an upload, `path` is only a name for messages, and no file is opened.
        `channel` is the index of the channel to read, from 0. Without it, all channels are mixed.
        """
        self.path, self._channel = Path(path), channel
        self._media = MediaFile(path, content)
        self._is_consumed = False
        self.damage_s: list[tuple[float, float]] = []  # the damaged ranges found so far
        self.duration_s = self._media.duration_s  # as declared; 0 if unknown
        self.is_seekable = self._media.is_seekable  # if not, no track can be sampled
        self.tracks = self._media.tracks
        self.track: AudioTrack | None = None  # if it is not set, `blocks` selects one that has speech
        if channel is not None and all(channel >= track.channel_count for track in self.tracks):
            self.close()
            raise AudioError(f"{path} has no channel {channel}: channels are numbered from 0.")

    def close(self) -> None:
        """Release the file. This is necessary only if `blocks` is never iterated."""
        self._media.close()

    def blocks(self, block_s: float) -> Iterator[Samples]:
        """Yield all decodable audio in blocks of `block_s` seconds.

        After the last block, raise `DamagedAudioError` if the file is damaged or truncated.
        """
        if self._is_consumed:
            raise AudioError(f"This Recording has been read already: open {self.path} again.")
        self._is_consumed = True
        self.track = self.track or self.find_default_track()
        decoder = TrackDecoder(self._media, self.track, self._channel, self.damage_s)
        yield from decoder.decode_blocks(block_s)
        if not decoder.position_s:
            raise AudioError(f"{self.path} holds no sound: record or copy it again.")
        if decoder.is_truncated or self.damage_s:
            raise self._make_damage_error(decoder.position_s if decoder.is_truncated else None)

    def sample_speech(self, track: AudioTrack) -> SpeechSample:
        """Return the first speech on `track`. Requires `is_seekable`."""
        return sample_speech(
            TrackDecoder(self._media, track, self._channel, []).decode_blocks(_SAMPLE_BLOCK_S)
        )

    def describe_track(self) -> str:
        """Return a sentence that names the selected track, or "" if there was no choice."""
        if not self.track or len(self.tracks) == 1:
            return ""
        others = format_tracks(track for track in self.tracks if track != self.track)
        return f"Used audio track {self.track} of {self.path}, not {others}."

    def find_default_track(self, languages: Collection[str] = ()) -> AudioTrack:
        """Return a track that has speech, preferably one tagged with one of `languages`. Needs no model."""
        ranked = rank_tracks(self.tracks, languages)
        if len(ranked) == 1 or not self.is_seekable:
            return ranked[0]
        return find_speech_track(ranked, lambda track: self.sample_speech(track).voiced_s) or ranked[0]

    def _make_damage_error(self, truncated_at_s: float | None) -> DamagedAudioError:
        """Return an error with a gap for each damaged range, and one from `truncated_at_s`, if given."""
        gaps = [
            Gap(
                round(start_s, 3),
                None if end_s == math.inf else round(end_s, 3),
                AudioError.code,
                format_damage(self.path, [start_s]),
            )
            for start_s, end_s in self.damage_s
            if truncated_at_s is None or start_s < truncated_at_s
        ]
        messages = [format_damage(self.path, [gap.start_s for gap in gaps])] if gaps else []
        if truncated_at_s is not None:
            messages.append(
                f"{self.path} is cut short at {truncated_at_s:.1f} s: copy it again to get the rest."
            )
            gaps.append(Gap(round(truncated_at_s, 3), None, AudioError.code, messages[-1]))
        return DamagedAudioError(" ".join(messages), gaps=gaps)


def format_damage(path: Path | str, times_s: Sequence[float]) -> str:
    """Return the message that `path` is damaged at `times_s`."""
    times = ", ".join(f"{time_s:.1f} s" for time_s in times_s[:_MAX_LISTED_TIMES])
    if (unlisted_count := len(times_s) - _MAX_LISTED_TIMES) > 0:
        times += f" and {unlisted_count} later times"
    return f"{path} is damaged at {times}: copy it again to get every word."
