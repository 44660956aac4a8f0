"""What RNN, GRU and LSTM share: parameters, argument checks, and one node on the tape."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._checks import flag, float_dtype, one_of, real_number, whole_number
from ..autograd import Tensor, tensor
from ..autograd._tensor import TensorLike, as_tensor, constant, needs_gradient, record
from ..backends._contract import GATES, Backend, Cell, PassTrace, Request
from ..backends._select import DEVICE_OF, NAMES, Job, check_precision, select
from ..devices import Array, Device, namespace, to_numpy
from ._module import Module, Seed, generator
from ._trace import Trace

TensorOrArray = TypeVar("TensorOrArray", Tensor, Array)


class Recurrent(Module):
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
        self.input_size = whole_number("input_size", input_size)
        self.hidden_size = whole_number("hidden_size", hidden_size)
        self.num_layers = whole_number("num_layers", num_layers)
        self.bias = flag("bias", bias)
        self.batch_first = flag("batch_first", batch_first)
        self.dropout = real_number("dropout", dropout, 0, 1)
        self.bidirectional = flag("bidirectional", bidirectional)
        self.proj_size = whole_number("proj_size", proj_size, 0, self.hidden_size - 1)
        self.dtype = float_dtype(dtype)
        self._precision = precision
        self._last_run: tuple[Device, str] | None = None
        self._substitute: Backend | None = None  # lets a comparison emulate coarser rounding
        self._cell = cell
        self._rng = generator(seed)
        self._directions = 2 if bidirectional else 1
        h_size = self.proj_size or self.hidden_size
        self._state_sizes = (h_size, self.hidden_size) if cell == "lstm" else (h_size,)
        for k in range(self.num_layers * self._directions):
            for kind, shape in self._parameter_shapes(k).items():
                parameter = tensor(np.zeros(shape), self.dtype, requires_grad=True)
                setattr(self, self._parameter_name(kind, k), parameter)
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
        output, state, passes = self._run(input, hx, lengths, needs_trace=True)
        batched, batch_first = output.ndim == 3, self.batch_first
        return Trace(
            output,
            state,
            passes,
            GATES[self._cell],
            lambda array: _to_input_layout(array, batched, batch_first),
        )

    def _run(
        self, input: TensorLike, hx: Any, lengths: ArrayLike | None, needs_trace: bool
    ) -> tuple[Tensor, Any, list[PassTrace]]:
        x, batched = self._time_major(input)
        job = Job(x.device, self._cell, self.hidden_size, len(x), needs_trace)
        name, run = select(self._backend, job)
        state = self._initial_state(hx, x, batched)
        parameters = [self._parameters_of(k) for k in range(self.num_layers * self._directions)]
        inputs = [x, *state, *(p for one_pass in parameters for p in one_pass.values())]
        dropout = self.dropout if self.training and self.num_layers > 1 else 0.0
        request = Request(
            cell=self._cell,
            directions=self._directions,
            weights=[{kind: p.data for kind, p in one_pass.items()} for one_pass in parameters],
            x=x.data,
            state=tuple(part.data for part in state),
            lengths=None if lengths is None else _checked_lengths(lengths, *x.shape[:2]),
            dropout=dropout,
            dropout_seed=int(self._rng.integers(2**63)) if dropout else 0,
            needs_backward=needs_gradient(inputs),
            needs_trace=needs_trace,
            precision=self._precision,
        )
        result = (self._substitute or run)(request)
        self._last_run = job.device, name
        outputs = [result.y, *result.state]

        def backward(*doutputs: Array | None) -> list[Array]:
            dy, *dlast = (
                namespace(output).zeros_like(output) if doutput is None else doutput
                for output, doutput in zip(outputs, doutputs, strict=True)
            )
            dx, dfirst, dweights = result.backward(dy, tuple(dlast))
            by_pass = zip(dweights, parameters, strict=True)
            return [dx, *dfirst, *(dw[kind] for dw, kinds in by_pass for kind in kinds)]

        y, *last = record(inputs, outputs, backward)
        last = last if batched else [part[:, 0] for part in last]
        y = _to_input_layout(y, batched, self.batch_first)
        return y, tuple(last) if self._cell == "lstm" else last[0], result.traces

    def _time_major(self, input: TensorLike) -> tuple[Tensor, bool]:
        """The input as [T, B, I], and whether it came with a batch axis."""
        x = as_tensor(input, self.weight_ih_l0, "the input")
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size:
            axes = "batch, steps" if self.batch_first else "steps, batch"
            raise ValueError(
                f"expected input of shape ({axes}, {self.input_size}) or "
                f"(steps, {self.input_size}), got {x.shape}"
            )
        if 0 in x.shape:
            raise ValueError(f"expected at least one step and one sequence, got shape {x.shape}")
        if x.ndim == 2:
            return x[:, None], False
        return x.transpose(0, 1) if self.batch_first else x, True

    def _initial_state(self, hx: Any, x: Tensor, batched: bool) -> list[Tensor]:
        """h0, and c0 for an LSTM, each as [layers × directions, B, units]."""
        passes, batch = self.num_layers * self._directions, x.shape[1]
        if hx is None:
            xp = namespace(x.data)
            return [constant(xp.zeros((passes, batch, n), self.dtype)) for n in self._state_sizes]
        if self._cell == "lstm" and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise TypeError(f"expected an LSTM's state as a pair (h0, c0), got {_kind_of(hx)}")
        if self._cell != "lstm" and isinstance(hx, tuple):
            raise TypeError(f"expected the state as one array h0, got {_kind_of(hx)}")
        state = []
        given = hx if self._cell == "lstm" else [hx]
        for name, value, size in zip(("h0", "c0"), given, self._state_sizes, strict=False):
            part = as_tensor(value, x, name)
            expected = (passes, batch, size) if batched else (passes, size)
            if part.shape != expected:
                axes = f"layers x directions, {'batch, ' if batched else ''}units"
                raise ValueError(f"expected {name} of shape {expected} ({axes}), got {part.shape}")
            state.append(part if batched else part[:, None])
        return state

    def _parameters_of(self, k: int) -> dict[str, Tensor]:
        """Pass k's parameters. Checked at each call, as the kernels trust shapes blindly."""
        parameters = {}
        for kind, shape in self._parameter_shapes(k).items():
            name = self._parameter_name(kind, k)
            parameter = getattr(self, name)
            if not isinstance(parameter, Tensor):
                raise TypeError(f"{name} must be a Tensor. To set its values, assign {name}.data.")
            if (parameter.shape, parameter.dtype) != (shape, self.dtype):
                raise ValueError(
                    f"expected {name} to be {self.dtype} of shape {shape}, "
                    f"got {parameter.dtype} of shape {parameter.shape}"
                )
            if parameter.device != self.weight_ih_l0.device:
                raise TypeError(
                    f'expected {name} to be on "{self.device}" like the rest of the layer, got a '
                    f'tensor on "{parameter.device}". Call layer.to("{self.device}").'
                )
            parameters[kind] = parameter
        return parameters

    def _parameter_shapes(self, k: int) -> dict[str, tuple[int, ...]]:
        rows, h_size = max(len(GATES[self._cell]), 1) * self.hidden_size, self._state_sizes[0]
        inputs = self.input_size if k < self._directions else self._directions * h_size
        shapes: dict[str, tuple[int, ...]] = {
            "weight_ih": (rows, inputs),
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

    def __repr__(self) -> str:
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
        return f"{type(self).__name__}({self.input_size}, {self.hidden_size}{changed})"


def _to_input_layout(values: TensorOrArray, batched: bool, batch_first: bool) -> TensorOrArray:
    if not batched:
        return values[:, 0]
    if not batch_first:
        return values
    return values.transpose(0, 1) if isinstance(values, Tensor) else values.swapaxes(0, 1)


def _checked_lengths(lengths: ArrayLike, steps: int, batch: int) -> Array:
    values = np.atleast_1d(to_numpy(lengths))
    if values.shape != (batch,):
        raise ValueError(f"expected {batch} lengths, one per sequence, got shape {values.shape}")
    if values.dtype.kind not in "iu":
        raise TypeError(f"expected lengths to be whole numbers, got dtype {values.dtype}")
    wrong = values[(values < 0) | (values > steps)]
    if wrong.size:
        raise ValueError(f"expected lengths from 0 to {steps} (the input's steps), got {wrong[0]}")
    return values.astype(np.int64)


def _kind_of(value: object) -> str:
    size = f" of {len(value)}" if isinstance(value, Sequence) else ""
    return f"a {type(value).__name__}{size}"
