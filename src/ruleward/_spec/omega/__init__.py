"""Automata on infinite words: from LTL, and from other kinds of acceptance."""
