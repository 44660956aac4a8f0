"""Cells as users write them, with everything that Step through must find a way to say."""

from random_cells import Mixed

import rnncore as rc
from rnncore import nn


class Minimal(nn.Cell):
    def __init__(self, input_size, hidden_size, **options):
        super().__init__(input_size, hidden_size, **options)
        self.mix = self.linear(input_size + hidden_size, 2 * hidden_size)

    def step(self, x, h):
        z, new = self.mix(rc.cat([x, h], dim=1)).chunk(2, dim=1)
        z = z.sigmoid()
        self.record_gates(update=z)
        return z * h + (1 - z) * new.tanh()


class Tied(Mixed):
    """One matrix is read both ways, and a row of numbers also as a matrix."""

    def __init__(self, input_size, hidden_size, **options):
        super().__init__(input_size, hidden_size, **options)
        self.row = self.parameter(1, hidden_size)

    def step(self, x, h):
        a = self.drive(x, h) + h @ self.w + h.sin() @ self.w.T
        return (a + self.v + self.v + self.row * (h @ self.row.T)).tanh()


class Awkward(nn.Cell):
    """Its names clash with the walk-through's own, and its states are passed on or never read."""

    state_names = ("y", "delay", "dy")

    def __init__(self, input_size, hidden_size, **options):
        super().__init__(input_size, hidden_size, **options)
        self.mix, self.L = self.linear(input_size, hidden_size), self.parameter(1, hidden_size)

    def step(self, x, state):
        y, delay, _ = state
        gate = (self.mix(x) + self.L).sigmoid()
        new = gate * delay + self.mix(x) - y / 2
        self.record_gates(**{"sum": gate, "<b>in": new, "y_prev": y, "W": (2 * gate).cos()})
        return new, y, gate * gate


class ResetBefore(nn.GRUCell):
    def __init__(self, input_size, hidden_size, **options):
        super().__init__(input_size, hidden_size, reset_after=False, **options)


class Branching(Minimal):
    def step(self, x, h):
        if h.sum().item() > 0:
            return h / 2
        return super().step(x, h)


OWN_CELLS = [Minimal, Tied, Awkward, ResetBefore]
