"""Metrics, registered in `mmaction.registry.METRICS`."""
