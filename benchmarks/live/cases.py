"""The models, talks and servers of the live benchmark."""

from dataclasses import dataclass

ST_SERVER, WLK_LOCALAGREEMENT, WLK_ALIGNATT = SERVERS = ("st", "wlk-localagreement", "wlk-alignatt")
SERVER_TITLES = {
    ST_SERVER: "st",
    WLK_LOCALAGREEMENT: "WhisperLiveKit, LocalAgreement",
    WLK_ALIGNATT: "WhisperLiveKit, AlignAtt",
}


@dataclass(frozen=True)
class Case:
    """A system, the talks that it translates into `target`, and the stream counts to measure."""

    title: str
    model: str
    talks: tuple[str, ...]
    target: str
    stream_counts: tuple[int, ...]
    peer_stream_counts: tuple[int, ...] = ()  # empty if WhisperLiveKit cannot run these models
    mt: str | None = None

    @property
    def source(self) -> str:
        return self.talks[0][:2]

    @property
    def translates(self) -> bool:
        return self.source != self.target

    @property
    def st_flags(self) -> list[str]:
        return ["--device", "cpu", "--model", self.model, *(["--mt", self.mt] if self.mt else [])]


CASES = {
    "base": Case("base, transcribing", "base", ("en-1", "en-2"), "en", (1, 8, 12, 16), (1,)),
    "small": Case("small, de→en", "small", ("de-1", "de-2"), "en", (1, 4), (1,)),
    "parakeet": Case("Parakeet, transcribing", "parakeet", ("en-1", "en-2"), "en", (1, 3)),
    "small-transcript": Case("small, transcribing", "small", ("en-1", "en-2"), "en", (1, 3)),
    "cascade": Case(
        "base and t5-small, en→fr",
        "base",
        ("en-wiki", "en-phone"),
        "fr",
        (1, 8),
        mt="google-t5/t5-small",
    ),
}
