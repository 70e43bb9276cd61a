"""The shield that needs no model: it tries each action in its imagination first."""
