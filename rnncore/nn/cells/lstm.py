from typing import Any

from ..._checks import whole_number
from ...autograd import Tensor
from .._linear import linear
from .standard import Kind, StandardCell

Pair = tuple[Tensor, Tensor]


class LSTMCell(StandardCell):
    """One step of `LSTM`: `h, c = cell(x, (h, c))`."""

    state_names = ("h", "c")
    blocks = 4

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        *,
        proj_size: int = 0,
        **options: Any,
    ) -> None:
        units = whole_number("hidden_size", hidden_size)
        self.proj_size = whole_number("proj_size", proj_size, 0, units - 1)
        super().__init__(input_size, hidden_size, bias, **options)
        self.weight_hr = self.parameter(proj_size, hidden_size) if proj_size else None

    @property
    def kind(self) -> Kind:
        return "lstm"

    @property
    def state_sizes(self) -> tuple[int, ...]:
        return self.proj_size or self.hidden_size, self.hidden_size

    def step(self, x: Tensor, state: Pair) -> Pair:
        h, c = state
        i, f, g, o = (self.from_input(x) + self.from_state(h)).chunk(4, dim=1)
        i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
        self.record_gates(input=i, forget=f, cell=g, output=o)
        c = f * c + i * g
        h = o * c.tanh()
        return h if self.weight_hr is None else linear(h, self.weight_hr, None), c
