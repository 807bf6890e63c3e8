"""Concurrent activities: joint actions, historical evidence, and CRFs trained by virtual evidence boosting."""
