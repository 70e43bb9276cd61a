"""Reading the model files of probabilistic model checkers into plain arrays."""
