"""Lists the recordings that `st translate` was given, and gives each a distinct name for its outputs."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from st.errors import AudioError

RECORDING_EXTENSIONS = frozenset(
    """3gp aac ac3 aif aifc aiff amr ape asf au avi caf dts eac3 flac flv gsm m2ts m4a m4b m4v mka mkv mov mp2
    mp3 mp4 mpeg mpg mts mxf oga ogg ogv opus ra rm sph spx ts vob w64 wav webm wma wmv wv""".split()
)

log = logging.getLogger(__name__)


class InputFile(NamedTuple):
    path: Path
    output_stem: str  # the relative path of its outputs, without the language and the extension


class InputFiles:
    """The distinct `files` and `directories` among `paths`. A directory maps to its output prefix."""

    def __init__(self, paths: Sequence[Path]) -> None:
        distinct_paths = list({os.path.realpath(path): path for path in paths}.values())
        stems = _assign_output_stems(distinct_paths)
        self.files = [InputFile(path, stems[path]) for path in distinct_paths if not path.is_dir()]
        self.directories = {
            path: stems[path] if len(distinct_paths) > 1 else "" for path in distinct_paths if path.is_dir()
        }

    @property
    def has_multiple_files(self) -> bool:
        """Whether there may be more than one recording."""
        return bool(self.directories) or len(self.files) > 1

    def scan_directories(self) -> Iterator[InputFile | AudioError]:
        """Lazily yield the recordings in `directories`, and an error for each unreadable or empty one."""
        for directory, prefix in self.directories.items():
            is_empty, skipped_counts = True, Counter[str]()
            for file_or_error in _walk_directory(directory, prefix, skipped_counts):
                is_empty = False
                yield file_or_error
            if skipped_counts:
                kinds = ", ".join(kind for kind, _ in skipped_counts.most_common(5))
                log.info(
                    "Files in %s that are not recordings: %d (%s).", directory, skipped_counts.total(), kinds
                )
            if is_empty:
                yield AudioError(f"{directory} holds no audio or video files: check the path.")


def get_extension(path: Path) -> str:
    """Return the extension of `path` in lower case, without the dot."""
    return path.suffix.lower().removeprefix(".")


def _walk_directory(
    directory: Path, prefix: str, skipped_counts: Counter[str]
) -> Iterator[InputFile | AudioError]:
    """Yield the recordings under `directory` in name order, with output stems that start with `prefix`.

    Other entries are counted by kind in `skipped_counts`, unless they are hidden.
    """
    files, subdirectories = [], []
    try:
        for path in sorted(path for path in directory.iterdir() if not path.name.startswith(".")):
            if path.is_dir() and path.is_symlink():  # it may form a cycle
                skipped_counts["symlinks to directories"] += 1
            elif path.is_dir():
                subdirectories.append(path)
            elif get_extension(path) in RECORDING_EXTENSIONS and not path.is_fifo():
                files.append(path)
            else:
                skipped_counts[path.suffix or "no extension"] += 1
    except OSError as error:
        yield AudioError(f"Cannot read {directory} ({error.strerror}): check the path.")
        return
    yield from (
        InputFile(file, str(Path(prefix, stem))) for file, stem in _assign_output_stems(files).items()
    )
    for subdirectory in subdirectories:
        yield from _walk_directory(subdirectory, str(Path(prefix, subdirectory.name)), skipped_counts)


def _assign_output_stems(paths: Sequence[Path]) -> dict[Path, str]:
    """Map each of `paths` to its stem, or after a collision to as much of the path as makes it distinct."""
    absolute = {path: Path(os.path.abspath(path)) for path in paths}  # noqa: PTH100 (symlinks keep their names)
    stems = {path: absolute[path].name if path.is_dir() else absolute[path].stem for path in absolute}
    colliding_paths: set[Path] = set()
    while new_collisions := _find_collisions(stems) - colliding_paths:
        colliding_paths |= new_collisions
        common_root = os.path.commonpath([absolute[path].parent for path in colliding_paths])
        stems |= {path: os.path.relpath(absolute[path], common_root) for path in colliding_paths}
    return stems


def _find_collisions(stems: dict[Path, str]) -> set[Path]:
    """Return the paths whose `stems` are equal, or are a parent of one another, ignoring case."""
    folded_stems = {path: PurePath(stem.casefold()) for path, stem in stems.items()}
    counts = Counter(folded_stems.values())
    colliding = {stem for stem in counts if counts[stem] > 1}
    colliding |= {
        each for stem in counts for parent in stem.parents if parent in counts for each in (stem, parent)
    }
    return {path for path, stem in folded_stems.items() if stem in colliding}
