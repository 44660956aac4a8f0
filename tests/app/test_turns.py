"""Slow work that pages do themselves, and the line for it."""

import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from pages import opened, ran, turn_to, words
from streamlit.delta_generator import DeltaGenerator

import rnncore as rc
from rnncore_app import limits, turns
from rnncore_app.turns import Turns


def test_turns_are_bounded_and_in_order_and_a_failure_frees_its_place():
    turns, started, go = Turns("testing", 2), [], [threading.Event() for _ in range(5)]

    def work(k):
        with turns.turn(quietly=True):
            started.append(k)
            go[k].wait(30)
            raise KeyError(k)

    def until(condition):
        assert any(condition() or time.sleep(0.01) for _ in range(3000))

    with ThreadPoolExecutor(5) as pool:
        for k in range(5):
            pool.submit(work, k)
            until(lambda k=k: len(turns._line) == k + 1)
        for k in range(5):
            until(lambda k=k: len(started) >= min(k + 2, 5))
            assert sorted(started) == list(range(min(k + 2, 5)))
            go[k].set()
    assert turns._line == []


@contextmanager
def behind_others(turns, count, monkeypatch):
    """Others hold every turn until the page has said that it is waiting."""
    said, info = [], DeltaGenerator.info

    def note(place, text, **options):
        said.append(text)
        others.close()
        return info(place, text, **options)

    with ExitStack() as others, monkeypatch.context() as patch:
        for _ in range(count):
            others.enter_context(turns.turn())
        patch.setattr(DeltaGenerator, "info", note)
        yield
    assert "**number 1** in line" in said[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("look", "result"), [("states", "ixed point"), ("machine", "automaton has")]
)
def test_a_slow_analysis_waits_visibly_for_its_turn(look, result, monkeypatch):
    app = opened(task="file")
    with behind_others(turns.ANALYSING, limits.ANALYSES, monkeypatch):
        turn_to(app, "inspect", look=look, example="parity")
    assert result in words(app)
    assert "in line" not in words(app)


@pytest.mark.slow
def test_an_upload_on_inspect_waits_visibly_for_its_turn(monkeypatch):
    app = turn_to(opened(task="file"), "inspect", look="units")
    np.savez(file := io.BytesIO(), **rc.nn.GRU(2, 3, seed=0).state_dict())
    with behind_others(turns.READING, limits.READINGS, monkeypatch):
        ran(app.get("file_uploader")[0].set_value(("m.npz", file.getvalue(), "text/plain")))
    assert "Driven by random noise" in words(app)
