"""Checkpoints, hooks, loops and the runner."""
