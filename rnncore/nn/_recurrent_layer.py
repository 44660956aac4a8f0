"""What every recurrent layer shares, built in or made from a user's cell: the call and trace."""

from functools import partial
from typing import Any, NamedTuple

from numpy.typing import ArrayLike, DTypeLike

from .._checks import flag, float_dtype, real_number, whole_number
from ..autograd import Tensor
from ..autograd._recording import TensorLike
from ..backends._contract import PassTrace
from ..devices import Array
from ._layout import checked_lengths, time_major, to_input_layout
from ._module import Module, Seed, generator
from ._state import initial_state, whole, zero_state
from ._trace import Trace


class Outcome(NamedTuple):
    y: Tensor  # [T, B, D·P]
    last: list[Tensor]  # each [L·D, B, ·]
    passes: list[PassTrace]
    gate_names: tuple[str, ...]


class RecurrentLayer(Module):
    state_names: tuple[str, ...]  # the first is the output
    state_sizes: tuple[int, ...]
    proj_size = 0

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int,
        batch_first: bool,
        dropout: float,
        bidirectional: bool,
        dtype: DTypeLike,
        seed: Seed,
    ) -> None:
        self.input_size = whole_number("input_size", input_size)
        self.hidden_size = whole_number("hidden_size", hidden_size)
        self.num_layers = whole_number("num_layers", num_layers)
        self.batch_first = flag("batch_first", batch_first)
        self.dropout = real_number("dropout", dropout, 0, 1)
        self.bidirectional = flag("bidirectional", bidirectional)
        self.dtype = float_dtype(dtype)
        self._rng = generator(seed)
        self._directions = 2 if bidirectional else 1

    @property
    def backend_used(self) -> str:
        raise NotImplementedError

    def forward(
        self, input: TensorLike, hx: Any = None, lengths: ArrayLike | None = None
    ) -> tuple[Tensor, Any]:
        """Return the top layer's h at every step, and every layer's final state.

        `hx` is the initial state (zeros by default). `lengths` gives each sequence's length, in
        any order. Past its length a sequence outputs zeros and keeps its state.
        """
        output, state, _ = self._run(input, hx, lengths, needs_trace=False)
        return output, state

    def trace(self, input: TensorLike, hx: Any = None, lengths: ArrayLike | None = None) -> Trace:
        """Call the layer, keeping every gate, state and state gradient at every step."""
        output, state, outcome = self._run(input, hx, lengths, needs_trace=True)
        return Trace(
            output,
            state,
            outcome.passes,
            outcome.gate_names,
            partial(to_input_layout, batched=output.ndim == 3, batch_first=self.batch_first),
            self.state_names,
        )

    def _run(
        self, input: TensorLike, hx: Any, lengths: ArrayLike | None, needs_trace: bool
    ) -> tuple[Tensor, Any, Outcome]:
        x, batched = time_major(self._as_input(input), self.input_size, self.batch_first)
        first = self._initial_state(hx, x, batched)
        checked = None if lengths is None else checked_lengths(lengths, *x.shape[:2])
        outcome = self._compute(x, first, checked, needs_trace)
        last = outcome.last if batched else [part[:, 0] for part in outcome.last]
        return to_input_layout(outcome.y, batched, self.batch_first), whole(last), outcome

    def _compute(
        self, x: Tensor, first: list[Tensor], lengths: Array | None, needs_trace: bool
    ) -> Outcome:
        """The recurrence itself, on checked input [T, B, I] and states [L·D, B, ·]."""
        raise NotImplementedError

    def _initial_state(self, hx: Any, x: Tensor, batched: bool) -> list[Tensor]:
        passes = self.num_layers * self._directions
        if hx is None:
            return zero_state(x._data, (passes, x._data.shape[1]), self.state_sizes)
        batch = x.shape[1:2] if batched else ()
        sizes = zip(self.state_names, self.state_sizes, strict=True)
        shapes = {name: (passes, *batch, size) for name, size in sizes}
        axes = f"layers x directions, {'batch, ' if batched else ''}units"
        parts = initial_state(hx, x, shapes, axes)
        return parts if batched else [part[:, None] for part in parts]

    def _input_size_of(self, k: int) -> int:
        """Pass k reads the input, or every direction of the layer below."""
        return self.input_size if k < self._directions else self._directions * self.state_sizes[0]

    def _arguments(self) -> str:
        """The sizes, and the options that are not at their defaults."""
        defaults = {
            "num_layers": 1,
            "nonlinearity": "tanh",
            "bias": True,
            "batch_first": False,
            "dropout": 0,
            "bidirectional": False,
            "proj_size": 0,
            "reset_after": True,
            "precision": None,
        }
        changed = "".join(
            f", {name}={getattr(self, name)!r}"
            for name, default in defaults.items()
            if getattr(self, name, default) != default
        )
        return f"{self.input_size}, {self.hidden_size}{changed}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._arguments()})"
