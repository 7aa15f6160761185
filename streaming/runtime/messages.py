"""Every message between a server and the engine. All are frozen dataclasses of plain, serializable data.

A `Request` has one reply, or fails with an `StError`. A `Command` has no reply and cannot fail.

Routers, sessions, narrations and uploads are *resources*: they live in the engine until `Close`, and messages
refer to them by an id. The client chooses the id, so it can close a resource whose creation it canceled.

Audio is mono 16-bit little-endian PCM. Unless stated otherwise, times count from the start of that audio.
"""

import math
from dataclasses import dataclass
from typing import Literal

from st.events import Event, Segment, Spoken, Word
from st.gaps import Gap
from st.text.glossary.entries import GlossaryRow


@dataclass(frozen=True)
class Request[Reply]:
    """A message for `EngineClient.call`."""


@dataclass(frozen=True)
class Command:
    """A message for `EngineClient.send`. It is ignored if its resource is not open."""


@dataclass(frozen=True)
class Close(Command):
    """Stop the work of a resource and free it. The sessions of a closed router keep running."""

    resource_id: str


# The engine as a whole


@dataclass(frozen=True)
class Capabilities:
    system_kind: str  # the default of `RouterOptions.system`
    source_languages: frozenset[str]  # base languages that the recognizer supports
    voice_languages: frozenset[str]  # base languages that have a text-to-speech voice


@dataclass(frozen=True)
class GetCapabilities(Request[Capabilities]):
    pass


@dataclass(frozen=True)
class EngineLoad:
    """`load` and `capacity` are in units of the cost of one live transcript."""

    session_count: int
    load: float
    capacity: float


@dataclass(frozen=True)
class GetLoad(Request[EngineLoad]):
    pass


@dataclass(frozen=True)
class CheckAdmission(Request[None]):
    """Fail with `BusyError` unless there is capacity for one more transcript. This reserves nothing."""


@dataclass(frozen=True)
class GetMetrics(Request[bytes]):
    """Get the engine's counters and histograms in the Prometheus text format."""


@dataclass(frozen=True)
class FindUnreachablePairs(Request[tuple[str, ...]]):
    """List the pairs of `languages` that cannot be translated, as in `de→fr`. This downloads nothing.

    With `allow_download`, a pair counts as reachable if its model could be downloaded later.
    """

    languages: tuple[str, ...]
    allow_download: bool


# Routers


@dataclass(frozen=True)
class RouterOptions:
    """Where a field is None, the engine's own configuration applies."""

    allow_download: bool  # of models and voices
    glossary: tuple[GlossaryRow, ...] = ()  # takes precedence over the engine's own
    system: str | None = None
    policy: str | None = None
    latency: float | None = None
    speak: str | None = None  # the target that will be narrated


@dataclass(frozen=True)
class OpenRouter(Request[None]):
    """Create the options, glossary and route cache that a group of sessions and translations share."""

    router_id: str
    options: RouterOptions


@dataclass(frozen=True)
class SetGlossary(Command):
    """Replace a router's glossary. Each of its sessions applies it from the next segment on."""

    router_id: str
    glossary: tuple[GlossaryRow, ...]


@dataclass(frozen=True)
class RouteInfo:
    translates_speech: bool  # the recognizer translates, so a later translation needs the audio
    is_deferred: bool  # a segment's events may arrive after its `ClosedSegment`


@dataclass(frozen=True)
class DescribeRoutes(Request[dict[str, RouteInfo]]):
    """Describe the route from `source` to each of `targets`, without loading a model."""

    router_id: str
    source: str
    targets: tuple[str, ...]


@dataclass(frozen=True)
class TranslateWords(Request[tuple[Word, ...]]):
    """Translate one segment's transcript at background priority."""

    router_id: str
    words: tuple[Word, ...]
    source: str
    target: str


@dataclass(frozen=True)
class TranslateAudio(Request[tuple[Word, ...]]):
    """Translate one segment's 16 kHz audio at background priority."""

    router_id: str
    audio: bytes
    source: str
    target: str


# Live sessions


@dataclass(frozen=True)
class SessionOptions:
    targets: tuple[str, ...]  # opening waits for their models, and fails if one has no route
    source: str | None  # None detects the language
    sample_rate: int
    optional_targets: tuple[str, ...] = ()  # see `Retarget`
    flush_mid_word: bool = True  # if false, a stall in the audio closes the open segment only in a pause
    report_closed_segments: bool = False  # fills `SessionUpdate.closed_segments`


@dataclass(frozen=True)
class OpenSession(Request[None]):
    """Start a live session, which counts toward the load until `Close`. Fails with `BusyError` if full."""

    session_id: str
    router_id: str
    options: SessionOptions


@dataclass(frozen=True)
class PushAudio(Request[bool]):
    """Append `audio` to a session's buffer. The reply is false if the audio had already ended.

    The reply waits while the buffer is full, which is the backpressure. `offset` counts the bytes of all
    acknowledged pushes, so that the engine can skip what it already received from a canceled one.
    """

    session_id: str
    offset: int
    audio: bytes


@dataclass(frozen=True)
class Retarget(Command):
    """Replace the optional targets of a session that has a `source`, from its next `GetUpdate` on.

    An optional target starts once its model is loaded, so the others never wait. One without a route is
    left out.
    """

    session_id: str
    optional_targets: tuple[str, ...]


@dataclass(frozen=True)
class EndAudio(Command):
    """Accept no more audio. `truncate` discards audio that is far ahead of real time, to finish soon."""

    session_id: str
    truncate: bool = False


@dataclass(frozen=True)
class ClosedSegment:
    index: int  # as in the `segment` of its events
    start_s: float
    duration_s: float
    targets: tuple[str, ...]  # of the session when the segment closed
    audio: bytes  # at 16 kHz


@dataclass(frozen=True)
class SessionUpdate:
    events: tuple[Event, ...]
    closed_segments: tuple[ClosedSegment, ...]
    processed_audio_s: float  # in total
    clock_s: float  # when the update was ready: `processed_audio_s` plus the time that it took
    finish_reason: Literal["ended", "truncated"] | None  # set in the last update


@dataclass(frozen=True)
class GetUpdate(Request[SessionUpdate]):
    """Wait for audio or a stall, and run one update. Only one may be outstanding for a session.

    A session advances only on this request, so no events pile up behind a slow consumer.
    """

    session_id: str


# Narrations


@dataclass(frozen=True)
class OpenNarration(Request[None]):
    """Load the voice for `lang`. A phrase that would be played over `max_delay_s` late is dropped."""

    narration_id: str
    router_id: str
    lang: str
    max_delay_s: float = math.inf


@dataclass(frozen=True)
class NarrateEvents(Command):
    """Queue the phrases that `events` complete. `time_s` is on any clock that runs in real time."""

    narration_id: str
    events: tuple[Event, ...]
    time_s: float
    speaker_id: str | None = None  # keeps the unfinished phrases of different speakers apart


@dataclass(frozen=True)
class EndNarration(Command):
    narration_id: str


@dataclass(frozen=True)
class GetSpeech(Request[Spoken | None]):
    """Wait for the next phrase and synthesize it. The reply is None after the last one."""

    narration_id: str


# Uploads


@dataclass(frozen=True)
class UploadOptions:
    filename: str  # for error messages only
    target: str
    source: str | None
    max_hours: float  # a longer recording fails with the code `too_large`
    allow_download: bool
    allow_partial: bool = False  # report gaps in `UploadSummary`, unless there is no output at all
    audio_track: int | str | None = None
    glossary: tuple[GlossaryRow, ...] = ()
    candidate_languages: tuple[str, ...] = ()  # for language detection; empty means all
    prompt: str = ""


@dataclass(frozen=True)
class OpenUpload(Request[None]):
    """Create temporary storage for a media file of `byte_count` bytes."""

    upload_id: str
    byte_count: int
    options: UploadOptions


@dataclass(frozen=True)
class WriteUpload(Request[None]):
    """Store a chunk of the file. Chunks may come in any order."""

    upload_id: str
    offset: int
    chunk: bytes


@dataclass(frozen=True)
class SelectedTrack:
    index: int
    language: str | None
    track_count: int


@dataclass(frozen=True)
class UploadSummary:
    duration_s: float
    gaps: tuple[Gap, ...] = ()
    selected_track: SelectedTrack | None = None  # if the file has several audio tracks


@dataclass(frozen=True)
class GetUploadOutput(Request[Segment | UploadSummary]):
    """Wait for the next segment, or the summary after the last. The first request starts the work."""

    upload_id: str
