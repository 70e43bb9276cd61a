"""The Problem, its product MDP, and queries about that."""
