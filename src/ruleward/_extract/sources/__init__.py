"""The kinds of model that a real world can have, one to a file."""
