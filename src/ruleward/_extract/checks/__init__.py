"""Making tables from users' code, and checking them against that code's real steps."""
