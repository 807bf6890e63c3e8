"""Cross-validation, sweeps, and their analysis."""
