"""Hashes the code that a stage runs, so that a code change invalidates its results and a comment does not.

The modules are found by following imports from the stage's own package, so no list of them has to be
maintained. Imports inside functions count, and so do strings that name a module, as lazy registry entries do.
Parsing takes a few tenths of a second, so the result for each source file is cached by its content.
"""

import ast
import hashlib
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec, resolve_name
from pathlib import Path

from st.errors import ConfigError
from st.utils.cache_directory import get_cache_directory
from st.utils.hashing import hash_file
from st.utils.stage_cache import RecordFile, compute_key

# `package.module`, `package.module:Class`, or `package.` as the start of a formatted string.
_MODULE_STRING = re.compile(r"(\w+(?:\.\w+)*\.?)(?::[\w.]+)?", re.ASCII)
_MAX_CACHED_SUMMARIES = 2000


@dataclass(frozen=True)
class _SourceSummary:
    code_sha256: str  # of the syntax tree without docstrings
    references: list[str]  # names that may be modules; a trailing dot means a package with all its modules


@cache
def hash_code(name: str) -> str:
    """Return a 16-digit hash of the module or whole package `name`, with everything that it imports.

    Only imports within its top-level package are followed, and nothing is executed. Raises
    ModuleNotFoundError if `name` does not exist.
    """
    top_level_name = name.partition(".")[0]
    files, summaries = _find_module_files(top_level_name), _SummaryCache(top_level_name)
    pending = list(_expand_reference(f"{name}.", files))
    if not any(f"{module}.".startswith(f"{name}.") for module in pending):
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    hashes: dict[str, str] = {}
    while pending:
        if (module := pending.pop()) not in hashes:
            summary = summaries.summarize_module(module, files[module])
            hashes[module] = summary.code_sha256
            pending += (each for text in summary.references for each in _expand_reference(text, files))
    summaries.save()
    return compute_key(hashes)[:16]


def hash_plugin(reference: str) -> str:
    """Return `hash_code` of the module of `reference`, which is `package.module:Class`."""
    return hash_code(reference.partition(":")[0])


def _find_module_files(top_level_name: str) -> dict[str, Path]:
    """Return the source or extension file of each module in a top-level package, by its dotted name."""
    if not (spec := find_spec(top_level_name)):
        return {}
    if spec.submodule_search_locations is None:
        return {top_level_name: Path(spec.origin)} if spec.origin and spec.has_location else {}
    files = {}
    for root in map(Path, spec.submodule_search_locations):
        for directory, subdirectory_names, file_names in root.walk():
            subdirectory_names[:] = (name for name in subdirectory_names if name != "__pycache__")
            package = ".".join([top_level_name, *directory.relative_to(root).parts])
            for file_name in sorted(file_names):
                stem, dot, extension = file_name.partition(".")
                if dot + extension in (".py", *EXTENSION_SUFFIXES):
                    files[package if stem == "__init__" else f"{package}.{stem}"] = directory / file_name
    return files


def _expand_reference(reference: str, files: dict[str, Path]) -> Iterator[str]:
    """Yield the modules of `files` that importing `reference` runs, including the enclosing packages."""
    parts = reference.rstrip(".").split(".")
    prefixes = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
    yield from (prefix for prefix in prefixes if prefix in files)
    if reference.endswith("."):
        yield from (module for module in files if module.startswith(reference))


class _SummaryCache:
    """The summaries of the source files of one top-level package, which persist in st's cache directory."""

    def __init__(self, top_level_name: str) -> None:
        # A summary also depends on the code that computes it, and on the Python version's syntax tree.
        key = compute_key((top_level_name, hash_file(Path(__file__)), sys.version_info[:2]))
        path = get_cache_directory() / "code-hashes" / f"{key[:16]}.json"
        self._file = RecordFile(path, dict[str, _SourceSummary])
        self._summaries = self._file.read() or {}
        self._has_changed = False

    def summarize_module(self, module: str, path: Path) -> _SourceSummary:
        """Return the cached summary of the source at `path`. Any file but a .py one is only hashed."""
        if path.suffix != ".py":
            return _SourceSummary(hash_file(path), [])
        source = path.read_bytes()
        package = module if path.stem == "__init__" else module.rpartition(".")[0]
        key = hashlib.sha256(f"{module} {package} ".encode(errors="replace") + source).hexdigest()
        if key not in self._summaries:
            self._summaries[key] = _summarize_source(source, module.partition(".")[0], package)
            self._has_changed = True
        return self._summaries[key]

    def save(self) -> None:
        """Store the newest summaries. A read-only cache directory only costs the time to parse again."""
        if self._has_changed:
            with suppress(ConfigError):
                self._file.write(dict(list(self._summaries.items())[-_MAX_CACHED_SUMMARIES:]))


def _summarize_source(source: bytes, top_level_name: str, package: str) -> _SourceSummary:
    """Summarize the `source` of a module in `package`, keeping the references into `top_level_name`."""
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:  # it cannot be imported, so it imports nothing
        return _SourceSummary(hashlib.sha256(source).hexdigest(), [])
    references: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = (statement for statement in body if not _is_docstring(statement))
        references.update(_list_references(node, package))
    own_references = sorted(name for name in references if name.partition(".")[0] == top_level_name)
    return _SourceSummary(hashlib.sha256(ast.dump(tree).encode()).hexdigest(), own_references)


def _is_docstring(statement: ast.AST) -> bool:
    match statement:
        case ast.Expr(ast.Constant(str())):
            return True
    return False


def _list_references(node: ast.AST, package: str) -> Iterator[str]:
    """Yield the absolute names that `node` may import. Relative names start from `package`."""
    match node:
        case ast.Import(aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module, aliases, level):
            with suppress(ImportError):  # a relative import beyond the top-level package
                base = resolve_name("." * level + (module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in aliases)
        case ast.Constant(str(text)) if match := _MODULE_STRING.fullmatch(text):
            yield match[1]
        case ast.Name("__package__" | "__path__") | ast.FormattedValue(ast.Name("__name__")):
            yield f"{package}."  # it may compute the name of any module in its package
