"""A room's persistent settings, and the keys that grant each role."""

import secrets
import time
import unicodedata
from dataclasses import dataclass, field
from typing import Literal

from st.errors import ConfigError
from st.text.glossary.entries import GlossaryRow

Role = Literal["host", "speaker", "viewer"]
ROLES: tuple[Role, ...] = ("host", "speaker", "viewer")  # each has the permissions of all later ones


@dataclass
class RoomRecord:
    """A room's metadata. The store saves it as JSON, so the field names are part of the stored format."""

    title: str
    languages: list[str]
    glossary: list[GlossaryRow]
    may_fetch: bool  # whether the server may download models for this room
    id: str = field(default_factory=lambda: secrets.token_hex(8))  # public: it grants no access
    keys: dict[Role, str] = field(default_factory=lambda: {role: secrets.token_urlsafe(16) for role in ROLES})
    created_at: float = field(default_factory=time.time)
    began_at: float | None = None  # when the first speaker joined: time 0 on the room's clock
    ended: bool = False

    def get_role(self, key: str | None) -> Role | None:
        """Return the role that `key` grants, or None if it is not a key of this room."""
        return next((role for role in ROLES if self.keys[role] == key), None)


def sanitize_label(text: str, field_name: str, max_length: int) -> str:
    """Return `text` on one line, without control characters, surrogates or bidirectional overrides.

    The overrides could reorder the surrounding text. Raises `ConfigError`, which names `field_name`, if the
    result is empty or longer than `max_length`.
    """
    prefix = " ".join(text.split())[: 2 * max_length]
    visible = (c for c in prefix if unicodedata.category(c) not in ("Cc", "Cs"))
    text = "".join(c for c in visible if not ("\u202a" <= c <= "\u202e" or "\u2066" <= c <= "\u2069")).strip()
    if not 0 < len(text) <= max_length:
        raise ConfigError(f"Give a {field_name} of 1 to {max_length} characters.")
    return text
