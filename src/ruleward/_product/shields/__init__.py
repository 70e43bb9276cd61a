"""Shield synthesis: finding which actions may be allowed within a bound on risk."""
