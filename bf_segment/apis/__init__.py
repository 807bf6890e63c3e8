"""The Python interface."""

import bf_segment.plugin  # noqa: F401
from bf_segment.apis.config import load_config
from bf_segment.apis.resolve import resolve_config
from bf_segment.apis.training import test, train

__all__ = ["load_config", "resolve_config", "test", "train"]
