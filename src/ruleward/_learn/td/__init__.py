"""Temporal-difference learning: Q-learning, SARSA and their kin."""
