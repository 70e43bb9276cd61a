"""Learning a model from counts, and planning in it."""
