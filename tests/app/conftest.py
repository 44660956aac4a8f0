import pytest


@pytest.fixture(autouse=True)
def no_warm_up(monkeypatch):
    """Its timer would otherwise fire in the middle of some later test."""
    monkeypatch.setattr("rnncore_app._pages.train.warm_up", lambda *_: None)
