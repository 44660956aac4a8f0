"""What RNN, GRU and LSTM share: parameters, a choice of back end, and one node on the tape."""

import itertools
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._checks import flag, one_of, whole_number
from ..autograd import Tensor, tensor
from ..autograd._recording import TensorLike, as_tensor, needs_gradient, record
from ..backends._contract import GATES, Backend, Cell, Request, Weights
from ..backends._select import DEVICE_OF, NAMES, Job, check_precision, select
from ..devices import Array, Device, device_of, namespace
from ._module import Seed
from ._recurrent_layer import Outcome, RecurrentLayer

__all__ = ["Recurrent", "RecurrentLayer"]


class _Slot(NamedTuple):
    """Where one parameter is kept, and what shape it must have."""

    kind: str  # as the back ends know it, such as weight_ih
    name: str  # such as weight_ih_l0_reverse
    shape: tuple[int, ...]


class Recurrent(RecurrentLayer):
    def __init__(
        self,
        cell: Cell,
        input_size: int,
        hidden_size: int,
        num_layers: int,
        bias: bool,
        batch_first: bool,
        dropout: float,
        bidirectional: bool,
        proj_size: int,
        dtype: DTypeLike,
        backend: str,
        precision: str | None,
        seed: Seed,
    ) -> None:
        super().__init__(
            input_size, hidden_size, num_layers, batch_first, dropout, bidirectional, dtype, seed
        )
        self.bias = flag("bias", bias)
        self.proj_size = whole_number("proj_size", proj_size, 0, self.hidden_size - 1)
        self._precision = precision
        self._last_run: tuple[Device, str] | None = None
        self._substitute: Backend | None = None  # lets a comparison emulate coarser rounding
        self._cell = cell
        self.state_names = ("h", "c") if cell == "lstm" else ("h",)
        h_size = self.proj_size or self.hidden_size
        self.state_sizes = (h_size, self.hidden_size) if cell == "lstm" else (h_size,)
        self._slots = [
            [
                _Slot(kind, self._parameter_name(kind, k), shape)
                for kind, shape in self._parameter_shapes(k).items()
            ]
            for k in range(self.num_layers * self._directions)
        ]
        for slot in itertools.chain(*self._slots):
            setattr(self, slot.name, tensor(np.zeros(slot.shape), self.dtype, requires_grad=True))
        self.reset_parameters()
        self.backend = backend

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Tensor: ...  # weight_ih_l0 and its like

    @property
    def backend(self) -> str:
        """The back end asked for. Assign another name to run the same weights through it.

        Any name but "auto" moves the layer to that back end's device.
        """
        return self._backend

    @backend.setter
    def backend(self, name: str) -> None:
        check_precision(self._precision, one_of("backend", name, NAMES), self.dtype)
        if name != "auto":  # which cannot fail, and can leave Numba unloaded until it is needed
            select(name, Job(DEVICE_OF[name], self._cell, self.hidden_size))
            self.to(DEVICE_OF[name])
        self._backend, self._last_run = name, None

    @property
    def precision(self) -> str | None:
        """How cuDNN rounds float32: "tf32", "float16", or None for not at all."""
        return self._precision

    @precision.setter
    def precision(self, precision: str | None) -> None:
        check_precision(precision, self._backend, self.dtype)
        self._precision = precision

    @property
    def device(self) -> Device:
        return self.weight_ih_l0.device  # sooner than searching for the first parameter

    @property
    def backend_used(self) -> str:
        """The back end that ran the last call; before one, the back end that would run it."""
        if self._last_run and self._last_run[0] == self.device:
            return self._last_run[1]
        return select(self._backend, Job(self.device, self._cell, self.hidden_size))[0]

    def reset_parameters(self) -> None:
        """Draw every parameter uniformly from ±1/√hidden_size."""
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters():
            parameter.data = self._rng.uniform(-bound, bound, parameter.shape)

    def _check_dtype(self, dtype: np.dtype[Any]) -> None:
        check_precision(self._precision, self._backend, dtype)

    def _as_input(self, input: TensorLike) -> Tensor:
        return as_tensor(input, self.weight_ih_l0, "the input")

    def _compute(
        self, x: Tensor, first: list[Tensor], lengths: Array | None, needs_trace: bool
    ) -> Outcome:
        job = Job(device_of(x._data), self._cell, self.hidden_size, len(x._data), needs_trace)
        name, run = select(self._backend, job)
        parameters, weights = self._checked_parameters()
        inputs = [x, *first, *parameters]
        dropout = self.dropout if self.training and self.num_layers > 1 else 0.0
        request = Request(
            cell=self._cell,
            directions=self._directions,
            weights=weights,
            x=x._data,
            state=tuple([part._data for part in first]),
            lengths=lengths,
            dropout=dropout,
            dropout_seed=int(self._rng.integers(2**63)) if dropout else 0,
            needs_backward=needs_gradient(inputs),
            needs_trace=needs_trace,
            precision=self._precision,
            needs_dx=x.requires_grad,
        )
        result = (self._substitute or run)(request)
        self._last_run = job.device, name
        outputs = [result.y, *result.state]

        def backward(*doutputs: Array | None) -> list[Array]:
            dy, *dlast = map(_or_zeros, doutputs, outputs)
            dx, dfirst, dweights = result.backward(dy, tuple(dlast))
            gradients = [dx, *dfirst]
            for k, one_pass in enumerate(weights):
                gradients += map(dweights[k].__getitem__, one_pass)
            return gradients

        y, *last = record(inputs, outputs, backward)
        return Outcome(y, last, result.traces, GATES[self._cell])

    def _checked_parameters(self) -> tuple[list[Tensor], list[Weights]]:
        """All in order, and each pass's values by kind. The kernels trust their shapes blindly."""
        parameters, weights, like = [], [], self.weight_ih_l0._data
        for slots in self._slots:
            one_pass = {}
            for kind, name, shape in slots:
                parameter = getattr(self, name)
                if not isinstance(parameter, Tensor):
                    raise TypeError(
                        f"{name} must be a Tensor. To set its values, assign {name}.data."
                    )
                one_pass[kind] = values = parameter._data
                if values.shape != shape or values.dtype != self.dtype:
                    raise ValueError(
                        f"expected {name} to be {self.dtype} of shape {shape}, "
                        f"got {values.dtype} of shape {values.shape}"
                    )
                if type(values) is not type(like):
                    raise TypeError(
                        f'expected {name} to be on "{self.device}" like the rest of the layer, got '
                        f'a tensor on "{parameter.device}". Call layer.to("{self.device}").'
                    )
                parameters.append(parameter)
            weights.append(one_pass)
        return parameters, weights

    def _parameter_shapes(self, k: int) -> dict[str, tuple[int, ...]]:
        rows, h_size = max(len(GATES[self._cell]), 1) * self.hidden_size, self.state_sizes[0]
        shapes: dict[str, tuple[int, ...]] = {
            "weight_ih": (rows, self._input_size_of(k)),
            "weight_hh": (rows, h_size),
        }
        if self.bias:
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
        if self.proj_size:
            shapes["weight_hr"] = (self.proj_size, self.hidden_size)
        return shapes

    def _parameter_name(self, kind: str, k: int) -> str:
        layer, reverse = divmod(k, self._directions)
        return f"{kind}_l{layer}{'_reverse' if reverse else ''}"


def _or_zeros(doutput: Array | None, output: Array) -> Array:
    """An output that the loss never used has a gradient of zero."""
    return namespace(output).zeros(output.shape, output.dtype) if doutput is None else doutput
