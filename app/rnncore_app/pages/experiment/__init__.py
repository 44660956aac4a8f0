"""Compare cells or settings over several seeds."""

import streamlit as st

import rnncore as rc
from rnncore_app.job import Job
from rnncore_app.lab import current_lab
from rnncore_app.text import problem

from . import design, outcome


def show() -> None:
    st.set_page_config(page_title="Experiments · RNN Lab")
    lab = current_lab()
    st.subheader("One run proves little", anchor=False)
    st.markdown(
        "Two runs that differ only in their random seed can end far apart. So before you believe "
        "that one cell or setting is better, train each several times."
    )
    try:
        trials = design.choose(lab)
    except rc.SettingsError as error:
        problem("That experiment cannot be run.", error)
        trials = None
    if trials:
        for job in lab.groups.get("experiment", []):
            job.pause(patience=0)
        for job in lab.replace_group("experiment", [Job(trial.run) for trial in trials]):
            job.full_speed = True
            job.start()
    if jobs := lab.groups.get("experiment"):
        st.text(f"{jobs[0].run.task.title}. A new experiment replaces this one.")
        outcome.show(jobs)
    else:
        st.info(
            "For a classic, choose the adding problem and compare the cells. In Python, "
            "`rc.sweep` does the same."
        )
