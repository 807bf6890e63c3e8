"""Data sets on disk: which recordings there are, how they are split, and what is wrong with them."""

from bf_segment.layouts.corpus import Corpus
from bf_segment.layouts.example import Example
from bf_segment.layouts.spec import DataSpec

__all__ = ["Corpus", "DataSpec", "Example"]
