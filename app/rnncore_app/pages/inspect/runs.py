"""The runs that there are to inspect. Only this module knows about the Train page's lab."""

from dataclasses import asdict, replace

import rnncore as rc
from rnncore_app.job import Job
from rnncore_app.lab import current_lab
from rnncore_app.pages.train.controls import CELLS

_MOST_OWN = 12
_COMPARED = ("rnn", "gru", "lstm")


def all_jobs() -> list[Job]:
    """The newest first. The Train page makes a job for every task that is glanced at."""
    trained = [job for job in current_lab().jobs.values() if job.begun]
    return sorted([*trained, *_own()], key=lambda job: -job.id)


def newest_from_training() -> int:
    """The id of the latest job begun on the Train page, or -1."""
    return max((job.id for job in current_lab().jobs.values() if job.begun), default=-1)


def label(job: Job) -> str:
    """Plain text, since a task's title may come from a user's file."""
    settings = job.run.settings
    shape = f"{settings.num_layers} × " * (settings.num_layers > 1) + str(settings.hidden_size)
    both = " two-way" * settings.bidirectional
    return f"{job.run.task.title}, {shape}-unit{both} {cell_of(job)}"


def cell_of(job: Job) -> str:
    return CELLS.get(job.run.settings.cell, "network")


def add(run: rc.Run) -> Job:
    """Past the limit, the oldest of this page's own runs goes."""
    own = _own()
    own.append(Job(run))
    if len(own) > _MOST_OWN:
        own.pop(0).pause()
    return own[-1]


def example(task: str) -> Job:
    """A built-in task with its defaults, untrained the first time that it is asked for."""
    return _job_for(rc.Run(task, seed=0))


def train(job: Job) -> None:
    job.full_speed = True
    job.start()


def other_cells(job: Job) -> list[Job]:
    """The runs that there are of `job`'s task and settings, with each kind of cell."""
    run = job.run
    cells = dict.fromkeys([*_COMPARED, run.settings.cell])
    found = (job if cell == run.settings.cell else _find(run, cell) for cell in cells)
    return [other for other in found if other]


def lacks_cells(job: Job) -> bool:
    begun = {other.run.settings.cell for other in other_cells(job) if other.begun}
    return not begun.issuperset(_COMPARED)


def train_other_cells(job: Job) -> None:
    wanted = [
        rc.Run(job.run.task, **asdict(replace(job.run.settings, cell=cell))) for cell in _COMPARED
    ]
    for run in wanted:
        other = job if run.settings == job.run.settings else _job_for(run)
        if not other.begun:
            train(other)


def _job_for(run: rc.Run) -> Job:
    return _find(run, run.settings.cell) or add(run)


def _find(run: rc.Run, cell: str) -> Job | None:
    wanted = asdict(run.settings) | {"cell": cell}
    for job in all_jobs():
        task = job.run.task
        built_in = task.name in rc.data.TASKS and repr(task) == repr(run.task)
        if (task is run.task or built_in) and asdict(job.run.settings) == wanted:
            return job
    return None


def _own() -> list[Job]:
    return current_lab().group("inspect", list[Job])
