"""Sound bounds on optimal values and probabilities."""
