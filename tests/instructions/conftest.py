import json

import pytest


@pytest.fixture
def language_data(shared, monkeypatch):
    monkeypatch.setenv("NLTK_DATA", str(shared / "nltk_data"))


@pytest.fixture(scope="session")
def read_shared(shared):
    return lambda name: [json.loads(line) for line in (shared / name).read_bytes().splitlines()]
