"""Makes repeated ids unique."""


class UniqueNames:
    """Appends a number to each name that was already used: NAME, NAME.2, NAME.3."""

    def __init__(self) -> None:
        self._use_counts: dict[int, int] = {}  # keyed by the name's hash, to save memory

    def make_unique(self, name: str) -> str:
        count = self._use_counts[hash(name)] = self._use_counts.get(hash(name), 0) + 1
        return name if count == 1 else self.make_unique(f"{name}.{count}")
