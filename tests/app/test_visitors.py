"""Reloads, second tabs, strangers, and visitors who have gone."""

import io
import re
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from pages import fed, job_of, opened, press, ran, trained, turn_to, upload, words
from streamlit.testing.v1 import AppTest

import rnncore as rc
from rnncore.cli import main
from rnncore_app import limits, serving
from rnncore_app.queue.packing import weigh
from rnncore_app.serving import identity
from rnncore_app.serving.room import Room

QUICK = {"task": "sine", "steps": "2", "full_speed": "true", "backend": "numpy"}
ENDLESS = QUICK | {"steps": "1000000", "hidden_size": "2", "length": "5"}
ANNA, BEN = "a" * 64, "b" * 64


@pytest.fixture(autouse=True)
def room(monkeypatch):
    monkeypatch.setattr(serving, "ROOM", room := Room())
    yield room
    for visitor in room._visitors.values():
        visitor.interrupt()


@pytest.fixture
def tab(monkeypatch):
    def open_with(cookie, **url):
        monkeypatch.setattr(identity, "_cookie", lambda: cookie)
        return opened(**url)

    return open_with


def table(period):
    return ("a,b\n" + "".join(f"{k % period},{k % 7}\n" for k in range(60))).encode()


def trained_on(app, name, content):
    return trained(ran(upload(app, name, content).number_input(key="steps").set_value(2)))


def later(room, seconds, **options):
    return room.tidy(time.monotonic() + seconds, lambda session: False, **options)


def test_a_reload_brings_a_run_back_and_a_copied_link_does_not(tab):
    app = trained(tab(ANNA, **QUICK))
    assert ANNA not in str(app.query_params)
    assert "Finished 2 steps" in words(tab(ANNA, **app.query_params))
    assert "Finished 2 steps" in words(tab(ANNA))
    assert "Not trained yet" in words(tab(BEN, **app.query_params))


@pytest.mark.parametrize("cookie", [None, ANNA + '";alert(1)//'])
def test_a_missing_or_made_up_cookie_is_replaced(tab, cookie):
    first, second = (tab(cookie, task="file").session_state for _ in range(2))
    assert first.lab is not second.lab
    assert len(bytes.fromhex(first.secret)) == 32


@pytest.mark.slow
def test_a_reload_returns_to_the_file_and_column_even_from_disk(tab, room):
    app = upload(tab(ANNA, full_speed="true"), "private.csv", table(3))
    ran(app.selectbox(key="target").set_value("a"))
    before = job_of(trained(ran(app.number_input(key="steps").set_value(2)))).run
    assert "private" not in words(tab(BEN, **app.query_params))

    assert later(room, limits.PARK_AFTER)
    file = app.session_state.visitor.parked
    assert app.session_state.visitor.lab is None
    assert file.parent.stat().st_mode & 0o077 == 0
    again = tab(ANNA, **app.query_params)
    assert "Forecasting “a” in private.csv" in words(again)
    assert "Finished 2 steps" in words(again)
    assert "still uses the settings" not in words(again)
    np.testing.assert_equal(job_of(again).run.forecast(), before.forecast())
    assert not file.exists()


@pytest.mark.slow
def test_a_reload_returns_to_a_reopened_run(tab):
    rc.Run("adding", steps=9, batch_size=2, backend="numpy").resume(4).save(file := io.BytesIO())
    app = upload(tab(ANNA), "run.npz", file.getvalue())
    shown = words(tab(ANNA, **app.query_params))
    assert "Paused at step 4 of 9" in shown
    assert "still uses the settings" not in shown


@pytest.mark.slow
def test_what_every_page_keeps_can_be_parked(tab, room):
    app = trained(tab(ANNA, **QUICK))
    for page in app._registered_pages:
        app._page_hash = page
        app.query_params.clear()
        app.query_params["lesson"] = "cube"
        ran(app)
    groups = set(app.session_state.lab.groups)
    assert groups
    assert later(room, limits.PARK_AFTER)
    assert set(tab(ANNA).session_state.lab.groups) == groups


@pytest.mark.slow
def test_files_on_inspect_come_back_from_disk_and_count_as_memory(tab, room, monkeypatch):
    def send(label, name, save, *arrays, **named):
        save(file := io.BytesIO(), *arrays, **named)
        box = next(box for box in app.get("file_uploader") if box.label.startswith(label))
        ran(box.set_value((name, file.getvalue(), "application/octet-stream")))

    app = turn_to(tab(ANNA, task="file"), "inspect", look="units")
    before = weigh(app.session_state.lab)
    send("Open weights", "mine.npz", np.savez, **rc.nn.LSTM(2, 100, seed=0).state_dict())
    ran(app.sidebar.selectbox[1].select_index(1))
    send("Sequences", "x.npy", np.save, np.random.default_rng(0).normal(size=(9, 4, 2)))
    ran(app.main.selectbox[0].select_index(0))  # the sequences come first
    assert weigh(app.session_state.lab) > before + 2 * 4 * 4 * 100 * 100  # the file and the layer
    picture = re.findall(r"bdata.{200}", fed(app))
    send("Open weights", "unanswered.npz", np.savez, **rc.nn.RNN(2, 3, seed=0).state_dict())

    assert later(room, limits.PARK_AFTER)
    assert app.session_state.visitor.lab is None
    again = turn_to(tab(ANNA, task="file"), "inspect", look="units")
    assert "tanh or with ReLU" in words(again)
    ran(
        again.sidebar.selectbox[0].select_index(
            again.sidebar.selectbox[0].options.index("mine.npz")
        )
    )
    assert re.findall(r"bdata.{200}", fed(again)) == picture != []
    assert "mine.npz" not in words(turn_to(tab(BEN, task="file"), "inspect", look="units"))

    app = again
    app.session_state.visitor.holds_too_much = True
    send("Open weights", "more.npz", np.savez, **rc.nn.GRU(2, 3, seed=0).state_dict())
    assert "memory is full" in words(app)
    assert "more.npz" not in app.sidebar.selectbox[0].options
    press(app, "Remove my files")
    assert "mine.npz" not in app.sidebar.selectbox[0].options
    assert weigh(app.session_state.lab.groups["inspect desk"]) < 1000

    app.session_state.visitor.holds_too_much = False
    monkeypatch.setattr(limits, "UPLOAD_BYTES_EACH", 100)
    send("Open weights", "large.npz", np.savez, **rc.nn.GRU(2, 3, seed=0).state_dict())
    assert "MB of files here" in words(app)


@pytest.mark.slow
def test_a_lesson_and_an_experiment_come_back_from_disk(tab, room, tmp_path, monkeypatch):
    def finish(app, jobs):
        for job in jobs:
            job.wait(120)
            ran(app)

    monkeypatch.setenv("RNNCORE_LESSONS", str(tmp_path))
    head = 'title = "T"\nquestion = "Q?"\nchoices = ["Yes", "No"]\n'
    head += '[settings]\ntask = "sine"\nsteps = 2'
    (tmp_path / "own.md").write_text(f"+++\n{head}\n+++\n<!-- outcome -->\nWhy.", "utf-8")
    app = turn_to(trained(tab(ANNA, **QUICK)), "lessons", lesson="own")
    groups = lambda: app.session_state.lab.groups  # noqa: E731
    for button in ("Commit, and run the experiment", "Try another seed"):
        if not app.radio[0].disabled:
            ran(app.radio[0].set_value("No"))
        press(app, button)
        finish(app, list(groups()["lessons"].values())[-1]._jobs.values())
    ran(turn_to(app, "experiments").selectbox(key="experiment task").set_value("trained"))
    press(ran(app.slider(key="experiment seeds").set_value(2)), "Train 6 runs")
    finish(app, groups()["experiment"])
    results = app.table[0].value

    assert later(room, limits.PARK_AFTER)
    assert app.session_state.visitor.lab is None
    again = turn_to(tab(ANNA), "lessons", lesson="own")
    assert "**You predicted:** No" in words(again)
    assert "from seed 1." in words(again)
    assert turn_to(again, "experiments").table[0].value.equals(results)
    assert turn_to(tab(BEN), "lessons", lesson="own").radio[0].value is None


def test_an_abandoned_run_stops_and_goes_on_when_its_owner_returns(tab, room):
    job = job_of(press(tab(ANNA, **ENDLESS), "Train"))
    later(room, limits.STOP_AFTER / 2)
    room.tidy(time.monotonic(), lambda session: True)
    assert not later(room, limits.PARK_AFTER, stop=False)
    job.wait(0.3)
    assert job.running
    later(room, limits.STOP_AFTER)
    job.wait(60)
    assert not job.running
    assert later(room, limits.PARK_AFTER)

    back = job_of(tab(ANNA, **ENDLESS))
    assert (back.running, back.id) == (True, job.id)
    back.wait(0.3)
    back.pause(patience=60)
    np.testing.assert_equal(back.run.history, job.run.resume(back.run.step - job.run.step).history)


@pytest.mark.slow
def test_visitors_are_forgotten_in_the_end_and_sooner_if_they_left_nothing(tab, room):
    visitor = trained(tab(ANNA, **QUICK)).session_state.visitor
    tab(BEN, task="file")
    later(room, limits.PARK_AFTER)
    file = visitor.parked
    assert (len(room), file.exists()) == (1, True)
    later(room, limits.FORGET_AFTER)
    assert (len(room), file.exists()) == (0, False)


@pytest.mark.slow
def test_short_of_memory_the_longest_absent_go_first_and_nothing_present_is_dropped(
    tab, room, monkeypatch
):
    anna, ben = (tab(cookie, task="file") for cookie in (ANNA, BEN))
    for app in (anna, ben):
        app.session_state.lab.groups["ballast"] = np.zeros(100_000, "uint8")
    monkeypatch.setattr(limits, "MEMORY", 150_000)
    later(room, 1)
    assert [bool(app.session_state.visitor.parked) for app in (anna, ben)] == [True, False]

    monkeypatch.setattr(limits, "MEMORY", 50_000)
    room.tidy(time.monotonic(), lambda session: True)
    assert "memory is full" in words(upload(ben, "more.csv", table(3)))
    assert "ballast" in ben.session_state.lab.groups


@pytest.mark.slow
def test_a_full_disk_leaves_the_runs_in_memory(tab, room, monkeypatch):
    lab = trained(tab(ANNA, **QUICK)).session_state.lab

    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("rnncore_app.serving.visitor.pack_into", fail)
    assert not later(room, limits.PARK_AFTER)
    assert tab(ANNA, task="file").session_state.lab is lab
    assert not list(Path(room._folder.name).iterdir())


@pytest.mark.slow
def test_two_tabs_each_train_what_they_show_and_reset_only_that(tab):
    first, second = (tab(ANNA, **QUICK, seed=seed) for seed in "12")
    run = job_of(trained(first)).run
    assert (run.settings.seed, run.status) == (1, "finished")
    assert "Finished 2 steps" in words(ran(second))
    newer = job_of(trained(second)).run
    assert (job_of(press(first, "Reset")).run, newer.settings.seed) == (newer, 2)


def test_a_waiting_student_sees_their_place_and_is_sent_no_charts(tab, monkeypatch):
    monkeypatch.setattr(limits, "SEATS", 0)
    press(tab(ANNA, **QUICK), "Train")
    ben = press(tab(BEN, **QUICK), "Train")
    assert "**number 2** in the queue" in fed(ben)
    assert "figure" not in fed(ben)
    assert "figure" in fed(tab(BEN, **QUICK))
    ran(ben.selectbox(key="task").set_value("file"))
    assert "figure" in fed(ran(ben.selectbox(key="task").set_value("sine")))


@pytest.mark.slow
def test_a_full_queue_says_so_and_loses_nothing(tab, monkeypatch):
    app = trained(tab(ANNA, **QUICK))
    monkeypatch.setattr(limits, "QUEUE", 0)
    shown = words(press(app, "Train"))
    assert "The queue is full" in shown
    assert "Finished 2 steps" in shown
    assert "The queue is full" in words(press(press(app, "Reset"), "Train"))


@pytest.mark.slow
def test_one_upload_too_many_is_refused_and_costs_nothing(tab, monkeypatch):
    monkeypatch.setattr(limits, "UPLOADS_EACH", 1)
    app = trained_on(tab(ANNA, full_speed="true"), "first.csv", table(3))
    shown = words(upload(app, "second.csv", table(4)))
    assert "That file was not added" in shown
    assert "Finished 2 steps" in shown


def failing_page():
    import streamlit as st

    from rnncore_app.serving import visit

    def page():
        raise KeyError("/a/path")

    visit(st.navigation([st.Page(page)]))


def test_a_failing_page_is_logged_and_not_shown_except_to_tests(monkeypatch, caplog):
    assert AppTest.from_function(failing_page, default_timeout=60).run().exception
    monkeypatch.setattr(serving, "config", SimpleNamespace(get_option=lambda name: False))
    shown = words(ran(AppTest.from_function(failing_page, default_timeout=60)))
    assert "Something went wrong" in shown
    assert "/a/path" in caplog.text
    assert "/a/path" not in shown


def test_the_command_passes_on_a_teachers_options(monkeypatch, tmp_path):
    monkeypatch.setattr("os.environ", environment := {})
    monkeypatch.setattr("streamlit.net_util.get_internal_ip", lambda: "192.0.2.7")
    monkeypatch.setattr("streamlit.web.cli.main", lambda arguments, **_: print(*arguments))
    options = ["--host", "0.0.0.0", "--lessons", str(tmp_path), "--workers", "3", "--memory", "50"]
    output = CliRunner().invoke(main, ["app", *options]).output
    assert "on the board" in output
    assert "--browser.serverAddress=192.0.2.7" in output
    assert environment == {
        "RNNCORE_LESSONS": str(tmp_path.resolve()),
        "RNNCORE_WORKERS": "3",
        "RNNCORE_MEMORY_MB": "50",
    }


def test_a_class_that_leaves_together_is_parked_a_few_at_a_time(room):
    visitors = [room.enter(str(k), time.monotonic()) for k in range(7)]
    for visitor in visitors:
        visitor.lab = SimpleNamespace(is_empty=False)
    for parked in (5, 7):
        later(room, limits.PARK_AFTER)
        assert sum(bool(visitor.parked) for visitor in visitors) == parked
