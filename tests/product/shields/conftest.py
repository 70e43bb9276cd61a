import pytest


@pytest.fixture
def short_replays(monkeypatch):
    """Comparing each world with its table, at every call, would take most of the time."""
    for name in [
        "reading._WANDERED",
        "reading._LINGERED",
        "shielded_replay._STEPS",
        "table_check._WANDERED",
        "table_check._LINGERED",
        "table_check._PLACED",
        "table_check._ROUND",
    ]:
        monkeypatch.setattr(f"ruleward._extract.checks.{name}", 5)
