"""Sampling from a character model, on the Train page and under the microscope."""

from collections.abc import Callable
from typing import NamedTuple

import streamlit as st

import rnncore as rc
from rnncore_app.text import explained


class Wish(NamedTuple):
    prompt: str
    temperature: float
    anneal: float
    seed: int

    def written_by(
        self, writer: rc.Run | rc.training.Model, task: rc.data.Text | None = None
    ) -> str:
        return rc.analysis.generate(
            writer, self.prompt, 300, self.temperature, self.seed, anneal=self.anneal, task=task
        )


def offer(write: Callable[[Wish], str]) -> None:
    st.markdown("**Let it write**")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        prompt = st.text_input("Start with", max_chars=500, key="prompt", persist_state="session")
        help = "0 always takes the likeliest character, 1 follows the odds, and more is wilder."
        temperature = st.slider("Temperature", 0.0, 2.0, 0.8, 0.1, "%.1f", help=help)
        help = "After each character, the temperature moves toward 1 by this share of the way."
        anneal = st.select_slider("Annealing", (0.0, 0.003, 0.01, 0.03, 0.1), help=help, width=180)
        st.session_state.draws = st.session_state.get("draws", 0) + st.button("Write again")
    with explained():
        text = write(Wish(prompt, temperature, anneal, st.session_state.draws))
        st.code(text, language=None, wrap_lines=True)
        st.caption("Each character is drawn from the network's odds, then fed back in.")
