"""Judging policies, exactly and by sampling."""
