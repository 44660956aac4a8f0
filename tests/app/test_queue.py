"""The queue: who goes next, and that taking turns changes no result."""

import threading
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnncore as rc
from rnncore_app import job, limits
from rnncore_app.job import Job
from rnncore_app.queue import stretch
from rnncore_app.queue.cores import Cores
from rnncore_app.queue.line import Full, Line
from rnncore_app.queue.packing import pack, weigh
from rnncore_app.queue.stretch import Stretch
from rnncore_app.queue.worker import Worker, can_travel

SMALL = {"hidden_size": 3, "batch_size": 2, "backend": "numpy"}


@dataclass(eq=False)
class Ticket:
    owner: str
    log: list

    def seated(self):
        self.log.append(self)


def joined(line, owners, log):
    tickets = [Ticket(owner, log) for owner in owners]
    for ticket in tickets:
        line.join(ticket)
    return tickets


@pytest.fixture
def one_seat(monkeypatch):
    monkeypatch.setattr(limits, "SEATS", 1)
    monkeypatch.setattr(job, "LINE", line := Line())
    monkeypatch.setattr(job, "CORES", Cores(1))
    return line


def started(run):
    job = Job(run)
    job.full_speed = True
    job.start()
    return job


def assert_same(run, alone):
    np.testing.assert_equal(run.history, alone.history)
    np.testing.assert_equal(run.model.state_dict(), alone.model.state_dict())
    assert (run.message, len(run.snapshots)) == (alone.message, len(alone.snapshots))


@given(st.text("abcd", min_size=1, max_size=30))
def test_places_are_the_order_of_service_which_goes_round_the_visitors(owners):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "SEATS", 1)
        line, served = Line(), []
        _, *waiting = joined(line, "z" + owners, served)
        places = {ticket: line.place(ticket) for ticket in waiting}
        for _ in waiting:
            line.leave_seat(served[-1])
    assert [places[ticket] for ticket in served[1:]] == list(range(1, len(owners) + 1))
    turns = Counter()
    for ticket in served[1:]:
        turns[ticket.owner] += 1
        behind = [owner for owner in owners if turns[owner] < owners.count(owner)]
        assert all(turns[ticket.owner] - turns[owner] <= 1 for owner in behind)


def test_an_experiment_gives_a_seat_to_a_newcomer_at_once(monkeypatch):
    monkeypatch.setattr(limits, "SEATS", 4)
    line, served = Line(), []
    experiment = joined(line, "e" * 60, served)
    assert not line.give_way(experiment[0])
    (student,) = joined(line, "s", served)
    assert line.place(student) == 1
    assert line.give_way(experiment[0])
    assert served[-1] is student
    assert not line.give_way(experiment[1])


def test_a_long_run_gives_way_when_its_turn_is_over_and_only_if_someone_waits(
    one_seat, monkeypatch
):
    long, other = joined(one_seat, "ab", served := [])
    assert not one_seat.give_way(long)
    monkeypatch.setattr(limits, "TURN_SECONDS", 0)
    assert one_seat.give_way(long)
    assert (served[-1], one_seat.place(long)) == (other, 1)
    one_seat.leave_seat(other)
    assert not one_seat.give_way(long)


def test_the_queue_is_bounded_and_keeps_room_for_newcomers(one_seat, monkeypatch):
    monkeypatch.setattr(limits, "QUEUE", 10)
    monkeypatch.setattr(limits, "QUEUE_EACH", 5)
    for owners, message in (("a" * 6, "already have 5"), ("b" * 4, "is full"), ("cde", "is full")):
        with pytest.raises(Full, match=message):
            joined(one_seat, owners, [])
    assert [len(one_seat.tickets_of(owner)) for owner in "abcde"] == [5, 3, 1, 1, 0]


def test_a_waiting_job_can_be_paused_and_stepped(one_seat):
    joined(one_seat, "z", [])
    job = started(rc.Run("sine", **SMALL))
    assert (job.running, job.place, job.starting) == (True, 1, False)
    job.pause()
    assert (job.running, job.place, job.run.step) == (False, 0, 0)
    job.step()
    job.wait(60)
    assert job.run.step == 1


def test_taking_turns_changes_no_result(one_seat, monkeypatch):
    monkeypatch.setattr(limits, "TURN_SECONDS", 0)
    monkeypatch.setattr(stretch, "_LONGEST_SECONDS", 0)  # one step at a time
    task, order = rc.data.get_task("sine", length=5), []
    choices = [{"dropout": 0.3, "num_layers": 2}, {"lr": 2.0, "patience": 3}, {"keep_best": True}]
    settings = [SMALL | {"steps": 16, "seed": k} | choice for k, choice in enumerate(choices)]
    train = Stretch.train
    monkeypatch.setattr(Stretch, "train", lambda *a: (order.append(a[1]), train(*a)))
    (blocker,) = joined(one_seat, "z", [])
    jobs = [started(rc.Run(task, **each)) for each in settings]
    one_seat.leave_seat(blocker)
    for one, each in zip(jobs, settings, strict=True):
        one.wait(120)
        assert_same(one.run, rc.train(task, **each))
    assert order[:6] == [job.run for job in jobs] * 2
    assert jobs[1].run.step < 16


def test_a_watched_run_rests_without_a_core(monkeypatch):
    monkeypatch.setattr(job, "CORES", Cores(1))
    resting = threading.Event()
    monkeypatch.setattr(job, "watching_time", lambda *_, **__: resting.set() or 3600)
    watched = Job(rc.Run("sine", **SMALL))
    watched.start()
    assert resting.wait(60)
    other = started(rc.Run("sine", steps=3, **SMALL))
    other.wait(60)
    assert (other.run.status, watched.running) == ("finished", True)
    watched.pause(patience=60)
    assert not watched.running


@pytest.mark.slow
def test_a_worker_process_trains_the_same_run_and_its_crash_loses_nothing(monkeypatch):
    settings = SMALL | {"steps": 45, "schedule": "plateau", "dropout": 0.2, "num_layers": 2}
    job, worker = Job(rc.Run("sunspots", seed=3, **settings)), Worker()
    assert can_travel(job.run)

    def train_to(step):
        while job.run.step < step:
            worker.train(job.replay, Stretch(step), watched=True)

    try:
        train_to(27)
        worker._process.kill()
        worker._process.wait()
        monkeypatch.setattr(worker._process, "poll", lambda: None)  # as if it died meanwhile
        with pytest.raises(RuntimeError, match="worker process ended"):
            worker.train(job.replay, Stretch(45), watched=True)
        assert job.run.step == 27
        train_to(45)
    finally:
        worker.close()
    assert_same(job.run, alone := rc.train("sunspots", seed=3, **settings))
    expected = rc.analysis.Replay(alone).frame().projections[3]
    monkeypatch.setattr("rnncore.analysis._replay.fit_projection", None)  # the worker's job
    np.testing.assert_equal(vars(job.replay.frame().projections[3]), vars(expected))


def test_a_task_travels_without_what_it_can_make_again():
    task = rc.data.get_task("flipflop")
    assert weigh(task) < 10_000 < task.long_test.x.nbytes < weigh(task)
    assert len(pack(task)) < 10_000


def test_shared_memory_is_weighed_once():
    array = np.zeros(1000)
    assert weigh({"": [array, array[:10], (array, b"x" * 50)]}) == 8050


def test_a_runs_snapshots_are_weighed_without_visiting_each():
    run = rc.train("sine", steps=30, **SMALL)
    each = sum(weigh(snapshot) for snapshot in run.snapshots)
    assert len(run.snapshots) > 20
    assert weigh(run.snapshots) == pytest.approx(each, rel=0.05)


def test_a_layers_weights_are_weighed():
    assert weigh(rc.nn.Linear(1000, 100)) == pytest.approx(4 * 1001 * 100, rel=0.01)
