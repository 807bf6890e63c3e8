"""The segmentor and its parts, registered in `mmaction.registry.MODELS`."""
