"""Labels and segments, and the file formats that hold them."""

from bf_segment.timeline.model import UNLABELLED, Segment, Timeline, Track

__all__ = ["UNLABELLED", "Segment", "Timeline", "Track"]
