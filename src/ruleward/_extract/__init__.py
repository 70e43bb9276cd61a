"""From users' code to a model that has been tested against it."""
