"""Sweeps: many runs of one experiment file, the folder that keeps them, and their comparison."""
