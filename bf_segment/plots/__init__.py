"""Pictures of timelines and confusions. Figures are made without pyplot, so no screen is needed."""
