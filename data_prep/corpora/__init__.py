"""Reads a corpus of any known layout as manifest rows. Each layout has its own module."""

from data_prep.corpora.corpus import Corpus, Layout, make_row
from data_prep.corpora.reading import read_corpus
from data_prep.corpora.registry import LAYOUTS

__all__ = ["LAYOUTS", "Corpus", "Layout", "make_row", "read_corpus"]
