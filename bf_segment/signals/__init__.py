"""Features and sensor readings from files: NumPy arrays, tables and event logs."""

from bf_segment.signals.model import Expected, Signals
from bf_segment.signals.read import SIGNAL_SUFFIXES, open_signals

__all__ = ["SIGNAL_SUFFIXES", "Expected", "Signals", "open_signals"]
