"""The shelf as a folder: what a restart, a kill, a second server and a bad disk leave of it."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rnncore as rc
from rnncore_app.shelf import Shelf, ShelfFull
from rnncore_app.upload import Uploads

SMALL = {"hidden_size": 3, "batch_size": 2, "backend": "numpy", "steps": 6}
RELEASED = Path(__file__).parents[1] / "files" / "runs"


@pytest.fixture
def server(tmp_path):
    """Each call is another server's view of one folder."""
    return lambda most_bytes=10**9: Shelf(tmp_path / "data" / "runs", most_bytes)


def run_of(steps_made=0, seed=0):
    return rc.Run("sine", seed=seed, **SMALL).resume(steps_made)


def trained(entry, steps=None):
    entry.job.full_speed = True
    entry.job.start(steps)
    entry.job.wait(120)
    return entry


def test_a_run_is_an_ordinary_private_file_that_follows_its_training(server):
    entry = trained(server().add(run_of(), "Train"), 2)
    assert rc.load(entry.path).step == 2
    trained(server().get(entry.id))
    np.testing.assert_equal(rc.load(entry.path).history, run_of(6).history)
    if os.name == "posix":
        made = [entry.path.parents[1], *entry.path.parents[1].rglob("*")]
        assert [path for path in made if path.stat().st_mode & 0o077] == []


def test_names_tell_runs_apart_and_outlast_a_restart(server):
    shelf = server()
    entries = [shelf.add(run_of(6, seed), "Lessons", "cube") for seed in (0, 1, 1)]
    error = entries[0].job.run.snapshots[-1].scores["mse"]
    assert entries[0].name.endswith(f"GRU 3 · seed 0 · MSE {error:.3g}")
    assert len({entry.name for entry in entries}) == 3
    entries[1].rename("  ../my\n*best*  ")
    assert entries[1].name == "#2 · ../my *best*"
    assert [entry.name for entry in server().find("cube")] == [entry.name for entry in entries]


def test_listing_opens_nothing_and_an_unloaded_run_has_one_job(server):
    server().add(run_of(2), "Train")
    shelf = server()
    [entry] = shelf.entries()
    assert shelf.in_memory() == []
    job = entry.job
    entry.unload()
    assert entry.job is job
    entry.unload()
    del job
    assert shelf.in_memory() == []


@pytest.mark.slow
def test_runs_of_earlier_releases_can_be_dropped_into_the_folder(server):
    shelf = server()
    shelf.add(run_of(), "Train")
    for file in RELEASED.glob("*.npz"):
        shutil.copy(file, shelf.folder)
    assert all("own code" in entry.damage for entry in shelf.damaged())
    *dropped, first = shelf.entries()
    assert (first.card.number, len(dropped) > 2) == (1, True)
    for entry in dropped:
        assert entry.path.read_bytes() == (RELEASED / entry.path.name).read_bytes()
        assert entry.job.run.metrics == rc.load(RELEASED / entry.path.name).metrics


@pytest.mark.parametrize("keeps_its_stamp", [False, True])
def test_a_damaged_file_is_named_and_left_alone_and_spoils_nothing(server, keeps_its_stamp):
    good, bad = (server().add(run_of(2), "Train") for _ in range(2))
    whole, before = bad.path.read_bytes(), bad.path.stat()
    bad.path.write_bytes(bytes(len(whole)))
    if keeps_its_stamp:
        os.utime(bad.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    shelf = server()
    assert shelf.get(bad.id) is None
    assert [entry.id for entry in shelf.entries()] == [good.id]
    assert [(e.id, "damaged" in e.damage) for e in shelf.damaged()] == [(bad.id, True)]
    bad.path.write_bytes(whole)
    assert shelf.get(bad.id).job.run.step == 2


@settings(max_examples=12)
@given(st.binary(max_size=20) | st.sampled_from([b"[]", b"{}", b'{"number": null}', b"1e999"]))
def test_a_damaged_card_costs_no_run(tmp_path_factory, junk):
    folder = tmp_path_factory.mktemp("runs")
    Shelf(folder, 10**9).add(run_of(2), "Train").path.with_suffix(".card").write_bytes(junk)
    assert [entry.card.step for entry in Shelf(folder, 10**9).entries()] == [2]


def test_a_card_with_other_fields_keeps_the_name_and_the_tag(server):
    card = '{"number": 4, "origin": "Train", "tag": "sine", "given_name": "mine", "later": 1}'
    server().add(run_of(2), "Train").path.with_suffix(".card").write_text(card, "utf-8")
    assert [(each.name, each.card.step) for each in server().find("sine")] == [("#4 · mine", 2)]


def test_a_kill_between_two_writes_keeps_the_name_and_leaves_no_litter(server):
    entry = server().add(run_of(2), "Train", "tag")
    entry.rename("mine")
    run_of(5).save(entry.path)
    (draft := entry.path.with_name(".0123456789ab.part")).write_bytes(b"half")
    [again] = server().find("tag")
    assert (again.name, again.card.step) == ("#1 · mine", 5)
    for scan in (server().entries, Uploads(draft.parent).by_id):
        draft.write_bytes(b"half")
        scan()
        assert draft.exists()  # another server may be writing it
        os.utime(draft, (0, 0))
        scan()
        assert not draft.exists()


def test_what_a_user_keeps_beside_a_run_is_left_alone(server):
    (folder := server().folder).mkdir(parents=True)
    (folder / "folder.npz").mkdir()
    run_of(2).save(folder / "mine.npz")
    own = [folder / "mine.json", folder / ".download.part"]
    for path in own:
        path.write_bytes(b"{}")
        os.utime(path, (0, 0))
    shelf = server()
    shelf.delete(*shelf.entries())
    assert (shelf.damaged(), [path.read_bytes() for path in own]) == ([], [b"{}"] * 2)


def test_two_servers_keep_each_others_runs_names_and_steps(server):
    one, other = server(), server()
    slow = one.add(run_of(), "Train")
    other.add(run_of(), "Train")
    assert [entry.card.number for entry in one.entries()] == [2, 1]
    job = slow.job
    trained(other.get(slow.id), 5).rename("theirs")
    job.full_speed = True
    job.start(2)
    job.wait(120)
    assert rc.load(slow.path).step == 5
    assert (one.get(slow.id).job.run.step, slow.name) == (5, "#1 · theirs")
    other.get(slow.id).rename("again")
    assert one.entries()[-1].name == "#1 · again"
    other.delete(other.get(slow.id))
    assert (one.get(slow.id), one.damaged(), len(one.entries())) == (None, [], 1)


def test_a_run_that_is_deleted_while_it_trains_stays_deleted(server):
    shelf = server()
    entry = shelf.add(rc.Run("sine", **SMALL | {"steps": 10**6}), "Train")
    job = entry.job
    job.start()
    job.wait(0.5)
    shelf.delete(entry)
    job.wait(120)
    assert (job.running, server().entries()) == (False, [])


def test_a_full_shelf_refuses_a_new_run_but_keeps_and_saves_the_old(server, monkeypatch):
    shelf = server(most_bytes=1)
    entry = shelf.add(run_of(), "Train")
    with pytest.raises(ShelfFull, match="Nothing was removed"):
        shelf.add(run_of(), "Train")
    assert rc.load(trained(entry).path).step == 6
    monkeypatch.setattr("rnncore_app.shelf.shelf.MOST_RUNS", 3)
    server().require_room(2)
    with pytest.raises(ShelfFull, match="no room for 3 more"):
        server().require_room(3)


def test_a_full_disk_keeps_the_old_file_and_the_new_steps(server, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    shelf = server()
    entry = shelf.add(run_of(2), "Train")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        new = shelf.add(run_of(1), "Train")
        trained(entry).unload()
    assert entry.save_error == new.save_error == "No space left on device"
    assert (rc.load(entry.path).step, shelf.get(entry.id).job.run.step) == (2, 6)
    for each in shelf.entries():
        each.save(each.job)
    assert [each.card.step for each in server().entries()] == [1, 6]
