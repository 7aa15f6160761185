"""st's own manifests, which are read in order to filter or split them again."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from data_prep.corpora.corpus import Corpus
from data_prep.corpora.lhotse import has_cuts
from data_prep.corpora.utils.file_splits import find_file_split
from st.manifest import Row, read_manifest


def recognises(corpus: Corpus) -> bool:
    files = corpus.find("*.jsonl", "*.jsonl.gz")
    return bool(files) and not any(map(has_cuts, files))


def read(corpus: Corpus) -> Iterator[Row]:
    """Yield the rows of each manifest. A row without a split gets the one in its file name."""
    for file in [corpus.path] if corpus.path.is_file() else corpus.find("*.jsonl", "*.jsonl.gz"):
        get_split = cache(partial(find_file_split, file))  # lazy, because it may log a warning
        yield from (row if row.split else replace(row, split=get_split()) for row in read_manifest(file))
