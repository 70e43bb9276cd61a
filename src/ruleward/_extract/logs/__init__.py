"""From logged episodes to a set of worlds that holds the true one with a stated confidence."""
