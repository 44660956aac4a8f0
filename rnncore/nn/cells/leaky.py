import math
from typing import Any

from ..._checks import real_number
from ...autograd import Tensor, cat
from ..cell import Cell


class LeakyRNNCell(Cell):
    """A continuous-time network, τ dh/dt = −h + tanh(W [x; h] + b), in Euler steps of `dt`:

        h' = h + (dt / τ) (−h + tanh(W [x; h] + b))

    A larger `tau` forgets more slowly. With `tau` equal to `dt` this is Elman's network.
    """

    def __init__(
        self, input_size: int, hidden_size: int, tau: float = 5.0, dt: float = 1.0, **options: Any
    ) -> None:
        super().__init__(input_size, hidden_size, **options)
        self.tau, self.dt = real_number("tau", tau), real_number("dt", dt)
        if not 0 < self.dt <= self.tau < math.inf:  # a longer step overshoots
            raise ValueError(f"expected 0 < dt <= tau, got dt={dt!r} and tau={tau!r}")
        self.mix = self.linear(input_size + hidden_size, hidden_size)

    def step(self, x: Tensor, h: Tensor) -> Tensor:
        return h + self.dt / self.tau * (self.mix(cat([x, h], dim=1)).tanh() - h)
