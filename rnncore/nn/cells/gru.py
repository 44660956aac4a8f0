from typing import Any

from ..._checks import flag
from ...autograd import Tensor
from .standard import Kind, StandardCell


class GRUCell(StandardCell):
    """One step of `GRU`: `h = cell(x, h)`."""

    blocks = 3

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        *,
        reset_after: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, **options)
        self.reset_after = flag("reset_after", reset_after)

    @property
    def kind(self) -> Kind:
        return "gru" if self.reset_after else "gru_reset_before"

    def step(self, x: Tensor, h: Tensor) -> Tensor:
        r_x, z_x, n_x = self.from_input(x).chunk(3, dim=1)
        r_h, z_h, n_h = self.from_state(h).chunk(3, dim=1)
        r, z = (r_x + r_h).sigmoid(), (z_x + z_h).sigmoid()
        n_h = r * n_h if self.reset_after else self.from_state(r * h).chunk(3, dim=1)[2]
        n = (n_x + n_h).tanh()
        self.record_gates(reset=r, update=z, new=n)
        return (1 - z) * n + z * h
