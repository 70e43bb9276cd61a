"""The Binding that is read from a stack of wrappers, its product MDP, and queries about that."""
