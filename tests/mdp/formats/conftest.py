import pytest

import ruleward as rw


@pytest.fixture
def load(tmp_path):
    def load(suffix, content, **arguments):
        path = tmp_path / f"model{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return rw.Model.load(path, **arguments)

    return load
