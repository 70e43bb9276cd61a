"""The Gymnasium wrappers, and reading a stack of them back as a model."""
