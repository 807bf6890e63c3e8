"""Data sets, registered in `mmaction.registry.DATASETS`."""
