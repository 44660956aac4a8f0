"""One lesson on the page: the question, a prediction to commit to, and only then the outcome."""

import streamlit as st

import rnncore as rc
from rnncore_app.pages import inspect
from rnncore_app.text import as_label, explained, problem

from . import runs
from .lesson import Lesson
from .views import VIEWS

PROSE = 760  # pixels: a line that is comfortable to read


def prediction(name: str, lesson: Lesson) -> str | None:
    """What the student committed to. It lapses if the teacher rewrites that choice."""
    choice = runs.progress().predictions.get(name)
    return choice if choice in lesson.choices else None


def teach(name: str, lesson: Lesson, file: str) -> bool:
    """Returns whether the outcome is on the page."""
    attempt = runs.progress().attempts.get(name, 0)
    with st.container(width=PROSE):
        st.header(as_label(lesson.title), anchor=False)
        st.markdown(lesson.introduction)
        try:
            trial = runs.trial_of(lesson, attempt)
        except (ValueError, rc.BackendUnavailable) as error:
            problem("This lesson's settings cannot be trained.", f"{file}: {error}")
            return False
        _offer_lab(lesson, attempt)
        chosen = _ask(name, lesson)
        if chosen is None or not trial.finish():
            return False
        st.subheader("What happened", anchor=False)
        _offer_another_seed(name, trial, attempt)
    for view in lesson.views:
        width = PROSE if view in ("scores", "longer") or len(trial.runs) == 1 else 1180
        with st.container(width=width, key=f"lesson-view-{view}"), explained():
            VIEWS[view](trial)
    with st.container(width=PROSE):
        _compare(chosen, lesson)
        st.markdown(lesson.explanation)
        _offer_inspect(trial)
    return True


def _offer_lab(lesson: Lesson, attempt: int) -> None:
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.caption("The same set-up on the Train page:", width="content")
        for experiment in lesson.experiments:
            link = runs.train_link(experiment, attempt)
            st.link_button(
                as_label(experiment.name), link, icon=":material/open_in_new:", size="small"
            )


def _ask(name: str, lesson: Lesson) -> str | None:
    chosen = prediction(name, lesson)
    with st.container(border=True):
        st.markdown(f":blue-badge[Predict] {lesson.question}")
        picked = st.radio(
            "Your prediction",
            lesson.choices,
            None if chosen is None else lesson.choices.index(chosen),
            key=f"lesson-choice-{name}-{chosen is None}",
            disabled=chosen is not None,
            label_visibility="collapsed",
        )
        if chosen is None:
            st.button(
                "Commit, and run the experiment",
                "lesson_commit",
                on_click=runs.progress().predictions.update,
                args=({name: picked},),
                type="primary",
                icon=":material/play_arrow:",
                disabled=picked is None,
            )
    return chosen


def _offer_another_seed(name: str, trial: runs.Trial, attempt: int) -> None:
    seeds = dict.fromkeys(str(run.settings.seed) for run in trial.runs.values())
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(f"Computed live, from seed {', '.join(seeds)}. Was it luck?", width="content")
        st.button(
            "Try another seed",
            on_click=runs.progress().attempts.update,
            args=({name: attempt + 1},),
            icon=":material/casino:",
            size="small",
        )


def _compare(chosen: str, lesson: Lesson) -> None:
    """The answer is the author's, and one run can stray from it: hence "usually"."""
    if lesson.answer is None:
        st.info(f"**You predicted:** {chosen}", icon=":material/psychology:")
    elif chosen == (usual := lesson.choices[lesson.answer]):
        st.success(f"**You predicted what usually happens:** {usual}", icon=":material/check:")
    else:
        both = f"**You predicted:** {chosen}\n\n**What usually happens:** {usual}"
        st.info(both, icon=":material/psychology:")


def _offer_inspect(trial: runs.Trial) -> None:
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.caption("Look inside, on the Inspect page:", width="content")
        for k, (name, run) in enumerate(trial.runs.items()):
            look = {"icon": ":material/biotech:", "size": "small"}
            if st.button(as_label(name), f"lesson-inspect-{k}", **look):  # type: ignore[arg-type]
                inspect.open_on(run)
