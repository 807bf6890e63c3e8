"""Viterbi and forward-backward on one chain or on coupled chains, whole or with a fixed lag."""

from bf_segment.chain.fixed_lag import FixedLag, hold_labels
from bf_segment.chain.model import Chain

__all__ = ["Chain", "FixedLag", "hold_labels"]
