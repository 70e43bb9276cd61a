"""Hierarchical learning for reward machines."""
