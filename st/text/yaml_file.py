"""Reads YAML as lists, mappings and strings only.

So no tag can construct an object, and the language code `no` is not parsed as false.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, TextIO

import yaml

from st.errors import ConfigError, DataError
from st.text.lines import open_text

NULL_SCALARS = ("", "~", "null", "Null", "NULL")

_MAX_DEPTH, _MAX_VALUES = 20, 10_000  # with every alias expanded
_MAX_LENGTH = 1_000_000  # characters in a settings file
_PLAIN_TAGS = {f"tag:yaml.org,2002:{kind}" for kind in "str int float bool null seq map".split()}
_INVALID_CHARACTER = re.compile("[\0\ud800-\udfff]")  # an escape can give these, and no path can hold them


@contextmanager
def open_yaml(path: Path) -> Iterator[TextIO]:
    """Open `path` as text. A YAML error in the block becomes a `DataError` with its line number."""
    try:
        with open_text(path) as file:
            yield file
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        location = f"line {mark.line + 1}: " if mark else ""
        raise DataError(f"Cannot read {path} as YAML ({location}{problem}): correct it.") from None


def make_yaml_error(problem: str, node: yaml.Node | yaml.Event) -> yaml.YAMLError:
    """Return an error for `problem` at the position of `node`, to raise inside `open_yaml`."""
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)  # type: ignore[arg-type]


def read_settings(path: Path) -> Any:
    """Return the content of the small YAML file `path`, or None if it is empty.

    Raise `ConfigError` if it is unreadable, invalid or too large.
    """
    try:
        with open_yaml(path) as file:
            text = file.read(_MAX_LENGTH + 1)
            if len(text) > _MAX_LENGTH:
                raise DataError(f"{path} exceeds the limit of {_MAX_LENGTH:,} characters: check the path.")
            root = _compose_document(text)
            return root and _convert_node(root, 0, count())
    except DataError as error:
        raise ConfigError(t"{error}") from None


def _compose_document(text: str) -> yaml.Node | None:
    """Parse `text` to a node graph. Every failure is raised as a `YAMLError`."""
    try:
        return yaml.compose(text, yaml.BaseLoader)
    except RecursionError:
        raise yaml.YAMLError("it is nested too deeply") from None
    except (ValueError, OverflowError) as error:  # as from the escape \UFFFFFFFF
        raise yaml.YAMLError(error) from None


def _convert_node(node: yaml.Node, depth: int, counter: Iterator[int]) -> Any:
    """Convert `node` at `depth` to a list, a dictionary or a string. `counter` counts all converted nodes."""
    if depth > _MAX_DEPTH or next(counter) > _MAX_VALUES:
        raise make_yaml_error("it is too large, or nested too deeply", node)
    if node.tag not in _PLAIN_TAGS:
        raise make_yaml_error(f"st takes no tag such as {node.tag[:60]!r}", node)
    if isinstance(node, yaml.SequenceNode):
        return [_convert_node(item, depth + 1, counter) for item in node.value]
    if isinstance(node, yaml.ScalarNode):
        if _INVALID_CHARACTER.search(node.value):
            raise make_yaml_error("an escape stands for no character", node)
        return node.value
    mapping = {}
    for key, item in node.value:
        if not isinstance(name := _convert_node(key, depth + 1, counter), str):
            raise make_yaml_error("a key must be a name", key)
        if name in mapping:
            raise make_yaml_error(f"{name[:40]!r} is given twice", key)
        mapping[name] = _convert_node(item, depth + 1, counter)
    return mapping
