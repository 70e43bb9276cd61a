"""Reward machines and DFAs, and the one rule by which they step."""
