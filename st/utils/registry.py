"""Finds implementations by name: built in, from an entry point, or as `package.module:Class`.

Importing a module runs its code. So a `package.module:Class` reference resolves only after `allow_import`,
which front ends call for what the user typed, and never for the content of a file or of a request.
"""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.metadata import entry_points
from pkgutil import resolve_name

from st.errors import ConfigError, describe_unknown_name

# Child processes inherit this variable, so workers resolve the same references as their parent.
ALLOWED_IMPORTS_VARIABLE = "ST_ALLOWED_IMPORTS"

_REFERENCE = re.compile(r"[A-Za-z_]\w*(\.\w+)*:[A-Za-z_]\w*")


def is_reference(name: str) -> bool:
    """Return whether `name` has the form `package.module:Class`."""
    return bool(_REFERENCE.fullmatch(name))


def allow_import(reference: str) -> None:
    """Let every registry import `reference`, in this process and in those that it starts later."""
    os.environ[ALLOWED_IMPORTS_VARIABLE] = " ".join(dict.fromkeys([*get_allowed_imports(), reference]))


def get_allowed_imports() -> list[str]:
    return os.environ.get(ALLOWED_IMPORTS_VARIABLE, "").split()


class Registry[T](Mapping[str, T]):
    """The implementations of one `kind`: the `builtins`, then those of the entry point `group`.

    An entry point cannot replace a built-in name. Nothing is imported until it is looked up, so a built-in
    may be given as a reference too.
    """

    def __init__(self, kind: str, group: str, builtins: Mapping[str, T | str]) -> None:
        self.kind, self.group, self._builtins = kind, group, builtins

    def load(self, name: str) -> T:
        """Return the implementation that `name` selects, or raise `ConfigError` with the cause."""
        if name in self._entries:
            entry = self._entries[name]
            return self._import_reference(entry) if isinstance(entry, str) else entry
        if not is_reference(name):
            raise ConfigError(describe_unknown_name(self.kind, name, self._entries))
        if name not in get_allowed_imports():
            raise ConfigError(
                f"The {self.kind} {name!r} would import code, which a file or a request cannot do: give it "
                f"on the command line, or register it under the entry point group {self.group!r}."
            )
        return self._import_reference(name)

    def find_plugin_reference(self, name: str) -> str | None:
        """Return the `package.module:Class` that `name` selects, or None if it is built in or unknown."""
        if name in self._builtins:
            return None
        entry = self._entries.get(name, name if is_reference(name) else None)
        return entry if isinstance(entry, str) else None

    def __getitem__(self, name: str) -> T:
        if name not in self:
            raise KeyError(name)
        return self.load(name)

    def __contains__(self, name: object) -> bool:
        return name in self._entries or name in get_allowed_imports()

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    @cached_property
    def _entries(self) -> dict[str, T | str]:
        plugins = {entry.name: entry.value for entry in entry_points(group=self.group)}
        return {**self._builtins, **{name: plugins[name] for name in sorted(plugins.keys() - self._builtins)}}

    def _import_reference(self, reference: str) -> T:
        try:
            return resolve_name(reference)
        except (ImportError, AttributeError, SyntaxError) as error:
            raise ConfigError(f"Cannot import the {self.kind} {reference!r}: {error}.") from error
