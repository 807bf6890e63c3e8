"""Label every frame of a recording within a delay that you choose. Start at `bf_segment.apis`."""

__version__ = "0.4.1"
