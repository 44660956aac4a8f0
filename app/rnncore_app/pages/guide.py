"""What the Train page shows, and the engine's own source for each cell."""

import inspect
from collections.abc import Callable

import streamlit as st

from rnncore.backends._numpy import cells, scan

_READING = """
A recurrent network reads a sequence one step at a time. All that it knows of the past is its
**hidden state** $h$, a short list of numbers that it rewrites at every step. A linear readout turns
$h$ into a prediction. Training nudges the weights to bring that prediction nearer the target.

**Hidden states.** Each dot is one $h$. It has too many numbers to draw, so the chart shows the two
or three directions in which the states vary most, and says what share of the variance they explain.
If that share is low, dots that look close may be far apart. On the flip-flop the network needs
eight memories, and its states gather at the eight corners of a cube: a pulse moves the state along
one edge.

**Prediction against target.** One sequence, whose targets the network was never trained on.

**Loss.** What training reduces, named on the chart's axis. Where the answer is a quantity, it is
the mean squared error. Where it is a class, a symbol or a yes or no, it is the **cross-entropy**:
the mean of $-\\log p$, for the probability $p$ that the network gave the right answer. The dashed
line is a strategy that needs no learning, and a network has learned something only once it is below
that line. If the training loss keeps falling while the validation loss rises, the network is
memorising its training data.

##### Things to try

1. Train the flip-flop, then drag **Replay training** back. At which step do eight clusters appear?
2. Give it **2** hidden units. Can eight memories fit in a plane?
3. On the adding problem, train an **RNN** and then a **GRU**. Which one leaves the baseline?
4. Raise the learning rate until training fails.
5. On the sunspots, find where the network starts to memorise.
"""

_CELLS: dict[str, tuple[str, Callable[..., object]]] = {
    "RNN": (r"h' &= \tanh(W_{ih} x + b_{ih} + W_{hh} h + b_{hh})", cells.elman),
    "GRU": (
        r"""r &= \sigma(W_{ir} x + b_{ir} + W_{hr} h + b_{hr}) && \text{reset} \\
        z &= \sigma(W_{iz} x + b_{iz} + W_{hz} h + b_{hz}) && \text{update} \\
        n &= \tanh(W_{in} x + b_{in} + r \odot (W_{hn} h + b_{hn})) && \text{candidate} \\
        h' &= (1 - z) \odot n + z \odot h""",
        cells.gru,
    ),
    "LSTM": (
        r"""i &= \sigma(W_{ii} x + b_{ii} + W_{hi} h + b_{hi}) && \text{input} \\
        f &= \sigma(W_{if} x + b_{if} + W_{hf} h + b_{hf}) && \text{forget} \\
        g &= \tanh(W_{ig} x + b_{ig} + W_{hg} h + b_{hg}) && \text{candidate} \\
        o &= \sigma(W_{io} x + b_{io} + W_{ho} h + b_{ho}) && \text{output} \\
        c' &= f \odot c + i \odot g \\
        h' &= o \odot \tanh(c')""",
        cells.lstm,
    ),
}


def show() -> None:
    st.set_page_config(page_title="How it works · RNN Lab")
    reading, source = st.columns([2, 3], gap="large")
    with reading:
        st.subheader("Reading the charts", anchor=False)
        st.markdown(_READING)
    with source:
        st.subheader("One time step", anchor=False)
        st.markdown(
            "This is the engine's own code, with each gradient beside the line that it belongs "
            "to. `dv` means $\\partial L / \\partial v$. The fast kernels are tested against it."
        )
        for tab, (equations, step) in zip(st.tabs(list(_CELLS)), _CELLS.values(), strict=True):
            tab.latex(rf"\begin{{aligned}}{equations}\end{{aligned}}")
            tab.code(inspect.getsource(step), language="python")
        with st.expander("The loop over time, and backpropagation through time"):
            st.code(inspect.getsource(scan), language="python")
