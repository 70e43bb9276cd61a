"""Experiment files, running them, and the folders that keep their results."""
