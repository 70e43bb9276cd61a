"""Many copies of an environment, stepped together."""
