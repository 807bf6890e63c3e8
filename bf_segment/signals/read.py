"""The one reader of feature and sensor files."""

from itertools import islice
from pathlib import Path

from bf_segment.signals import events
from bf_segment.signals.arrays import open_array
from bf_segment.signals.model import Expected, Signals
from bf_segment.signals.rows import RowReader
from bf_segment.tables import find_table, iter_lines

SIGNAL_SUFFIXES = (".npy", ".csv", ".tsv", ".txt", ".xlsx")


def open_signals(path: Path, expected: Expected, time_axis: int | None = None) -> Signals:
    """Open a `.npy` array, a table with a row a frame, or a log with a row an event."""
    if path.suffix.lower() == ".npy":
        return open_array(path, expected, time_axis)
    if find_table(path, list(islice(iter_lines(path), 30)), events.is_log_header):
        log = find_table(path, list(iter_lines(path)), events.is_log_header)
        assert log is not None
        return events.open_log(log, expected)
    return RowReader(iter_lines(path), path, expected).signals()
