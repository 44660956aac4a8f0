from typing import Any

from ..._checks import one_of
from ...autograd import Tensor
from .standard import Kind, StandardCell


class RNNCell(StandardCell):
    """One step of `RNN`: `h = cell(x, h)`."""

    blocks = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        **options: Any,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, **options)
        self.nonlinearity = one_of("nonlinearity", nonlinearity, ("tanh", "relu"))

    @property
    def kind(self) -> Kind:
        return "relu" if self.nonlinearity == "relu" else "tanh"

    def step(self, x: Tensor, h: Tensor) -> Tensor:
        a = self.from_input(x) + self.from_state(h)
        return a.relu() if self.nonlinearity == "relu" else a.tanh()
