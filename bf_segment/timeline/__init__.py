"""Labels and segments, and the file formats that hold them."""

from bf_segment.timeline.events import SegmentEvents
from bf_segment.timeline.model import UNLABELLED, Segment, Timeline, Track, concatenate
from bf_segment.timeline.read import read_annotations, read_timeline
from bf_segment.timeline.write import write_timeline

__all__ = [
    "UNLABELLED",
    "Segment",
    "SegmentEvents",
    "Timeline",
    "Track",
    "concatenate",
    "read_annotations",
    "read_timeline",
    "write_timeline",
]
