"""Finite worlds as flat arrays, and their products with a task and rules."""
