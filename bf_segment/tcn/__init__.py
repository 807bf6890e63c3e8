"""Bounded-Future MS-TCN++: the tap plan, the network built on it, and the back ends that run it."""
