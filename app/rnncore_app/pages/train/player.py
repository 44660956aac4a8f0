"""Train, pause, step and reset, and which job they act on."""

from collections.abc import Hashable
from dataclasses import asdict, dataclass
from typing import Any

import streamlit as st

import rnncore as rc
from rnncore_app.job import Job
from rnncore_app.lab import Lab

from .controls import control


@dataclass(frozen=True)
class Plan:
    """What the controls ask for, which may not be what is training."""

    slot: Hashable
    example: rc.Run  # a run with the task and the settings, never trained through the plan

    def matches(self, job: Job) -> bool:
        wanted, run = self.example, job.run
        same_task = wanted.task is run.task or wanted.task._as_python() == run.task._as_python()
        return same_task and wanted.settings == run.settings


def plan_for(lab: Lab, task: rc.data.Task, settings: dict[str, Any]) -> Plan:
    """Raises if the settings do not go together. On most reruns they have not changed."""
    job = lab.jobs.get(lab.slot)
    is_known = job and job.run.task is task and asdict(job.run.settings) == settings
    return Plan(lab.slot, job.run if job and is_known else rc.Run(task, **settings))


def job_for(lab: Lab, plan: Plan) -> Job:
    """An untrained job follows the controls. One with progress stays until it is reset."""
    job = lab.jobs.get(plan.slot)
    if job is None or not (job.begun or plan.matches(job)):
        job = _reset(lab, plan)
    job.full_speed, job.watched = st.session_state.full_speed, True
    return job


def buttons(lab: Lab, plan: Plan, job: Job, running: bool) -> None:
    status = job.run.status
    over = status in ("finished", "diverged")
    # A click finds its job anew, since another tab may have replaced this one meanwhile.
    if running:
        label, icon, action = "Pause", "pause", lambda: job_for(lab, plan).pause()
    elif over:
        label, icon, action = "Train", "play_arrow", lambda: _train_again(lab, plan, job)
    else:
        label, icon = "Resume" if job.run.step else "Train", "play_arrow"
        action = lambda: job_for(lab, plan).start()  # noqa: E731
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.button(
            label, "play", icon=f":material/{icon}:", type="primary", on_click=action, width=104
        )
        st.button(
            "Step",
            icon=":material/skip_next:",
            help="Make one weight update.",
            on_click=lambda: job_for(lab, plan).step(),
            disabled=running or over,
        )
        st.button(
            "Reset",
            icon=":material/restart_alt:",
            help="Discard this run and go back to random weights, with the sidebar's settings.",
            on_click=_discard,
            args=(lab, plan, job),
            disabled=status == "untrained" and not running,
        )
        control(st.toggle, "full_speed", "Full speed")


def _discard(lab: Lab, plan: Plan, shown: Job) -> None:
    """Only the run that this tab showed, never one that another tab has started since."""
    if lab.jobs.get(plan.slot) is shown:
        _reset(lab, plan)


def _train_again(lab: Lab, plan: Plan, shown: Job) -> None:
    if lab.jobs.get(plan.slot) is not shown:
        return
    job = _new_job(plan)
    job.start()
    if job.refused:  # the finished run stays
        lab.notices.append(("This run could not start yet.", job.failure or ""))
    else:
        lab.keep(plan.slot, job)


def _reset(lab: Lab, plan: Plan) -> Job:
    lab.keep(plan.slot, job := _new_job(plan))
    return job


def _new_job(plan: Plan) -> Job:
    job = Job(rc.Run(plan.example.task, **asdict(plan.example.settings)))
    job.full_speed, job.watched = st.session_state.full_speed, True
    return job
