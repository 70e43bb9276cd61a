"""Making the exact model of an ordinary environment, by running its own code."""
