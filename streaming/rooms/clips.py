"""The audio of lines that may still be translated from speech. It is never written to disk."""

from weakref import WeakKeyDictionary

from streaming.rooms.line import Line

MAX_BYTES = 256_000_000  # over two hours, for all of a server's rooms


class ClipCache:
    """Each line's 16 kHz PCM. Above `MAX_BYTES`, the oldest clips are evicted."""

    def __init__(self) -> None:
        self._clips: WeakKeyDictionary[Line, bytes] = WeakKeyDictionary()

    def __contains__(self, line: Line) -> bool:
        return line in self._clips

    def __getitem__(self, line: Line) -> bytes:
        return self._clips[line]

    def add(self, line: Line, audio: bytes) -> None:
        self._clips[line] = audio
        while sum(map(len, self._clips.values())) > MAX_BYTES:
            del self._clips[next(iter(self._clips))]

    def discard(self, line: Line) -> None:
        self._clips.pop(line, None)
