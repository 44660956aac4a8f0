"""The stand-in that a traced step is given: a Tensor with a width but no values."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from .._checks import real_number
from ..autograd import Tensor
from ..autograd._shapes import chunk_size, split_sizes
from ..errors import BackendUnavailable

if TYPE_CHECKING:
    from .trace import Tracer

_READS_VALUES = "reads the values of x or the state, which a trace does not have"


class Untraceable(BackendUnavailable):
    """Its message says what a line of the step does."""


def shape_of(value: Any) -> tuple[int, ...]:
    return value.shape if isinstance(value, Tensor) else np.shape(value)


def _refuse(reason: str) -> Any:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise Untraceable(reason)

    return refuse


class NoValues:
    """In the place of a stand-in's array."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype

    __getattr__ = __array__ = _refuse(_READS_VALUES)


class _BatchSize:
    """In the place of a stand-in's first size."""

    __index__ = __int__ = __float__ = __mul__ = __rmul__ = __rtruediv__ = __lt__ = __gt__ = _refuse(
        "asks for the batch size, which varies. Let a single row broadcast, and draw random "
        "numbers with self.noise_like"
    )
    __eq__, __hash__ = __index__, object.__hash__  # shapes compare their sizes by identity first

    def __repr__(self) -> str:
        return "batch"


_BATCH = _BatchSize()


def _unary(op: str) -> Any:
    return lambda a: a.tracer.add(op, (a.position,), a.width, axes=a.axes)


def _binary(op: str) -> tuple[Any, Any]:
    """For `symbol + other`, and for `other + symbol`."""

    def usual(a: Symbol, b: Any) -> Symbol:
        is_alike = type(b) is Symbol and b.width == a.width > 1 and b.tracer is a.tracer
        if is_alike:  # a short cut, since a step is traced at every call
            return a.tracer.add(op, (a.position, b.position), a.width)
        return a.tracer.elementwise(op, a, b)

    return usual, lambda a, b: a.tracer.elementwise(op, b, a)


def _comparison(op: str) -> tuple[Any, Any]:
    usual, flipped = _binary(op)
    return lambda a, b: Condition.of(usual(a, b)), lambda a, b: Condition.of(flipped(a, b))


def _in_place(operator: Callable[[Any, Any], Symbol]) -> Any:
    def update(self: Symbol, other: Any) -> Symbol:
        result = operator(self, other)
        if result.width != self.width:
            raise ValueError(f"{self.shape} cannot take a result of shape {result.shape} in place")
        self.position = result.position
        for view in self.views:
            is_apart = (
                view.offset >= self.offset + self.width or self.offset >= view.offset + view.width
            )
            if view is not self and not is_apart:
                with suppress(AttributeError):
                    del view.position  # so `__getattr__` refuses any later use
        return self

    return update


class Symbol(Tensor):
    """[batch, width], or with one axis a number for each sequence."""

    __slots__ = ("__dict__", "position", "tracer", "width")
    tracer: Tracer
    position: int  # among the tracer's notes
    width: int
    axes = 2
    views: Any = ()  # all that would share values with it on the tape
    offset = 0  # where it starts among those values

    requires_grad, _view, _is_integer = False, None, False
    _origin: Any = "traced"  # so that one which a step leaves on its cell is no parameter
    shape = property(lambda self: (_BATCH, self.width)[: self.axes])
    ndim = property(lambda self: self.axes)
    dtype = property(lambda self: self.tracer.like.dtype)
    device = property(lambda self: self.tracer.like.device)
    _data = property(lambda self: self.tracer.no_values)

    __add__, __radd__ = _binary("add")
    __sub__, __rsub__ = _binary("subtract")
    __mul__, __rmul__ = _binary("multiply")
    __truediv__, __rtruediv__ = _binary("divide")
    __lt__, __gt__ = _comparison("less")
    __le__, __ge__ = _comparison("less_equal")
    __eq__, __hash__ = _comparison("equal")[0], object.__hash__
    __neg__, abs, __abs__ = _unary("negative"), _unary("abs"), _unary("abs")
    tanh, sigmoid, relu, softplus = map(_unary, ("tanh", "sigmoid", "relu", "softplus"))
    exp, log, sqrt, sin, cos = map(_unary, ("exp", "log", "sqrt", "sin", "cos"))

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    def __pow__(self, exponent: Any) -> Symbol:
        if isinstance(exponent, Tensor):
            raise TypeError("the exponent must be a number, got a Tensor")
        power = real_number("the exponent", exponent, -math.inf)
        return self.tracer.elementwise("power", self, detail=power)

    __iadd__, __isub__, __imul__ = map(_in_place, (__add__, __sub__, __mul__))
    __itruediv__, __ipow__ = map(_in_place, (__truediv__, __pow__))

    def __matmul__(self, matrix: Any) -> Symbol:
        if not isinstance(matrix, Symbol) and len(shape_of(matrix)) == 1:
            return (self * matrix).sum(1)
        return self.tracer.product(self, matrix, summed_axis=0)

    def silu(self) -> Symbol:
        return self * self.sigmoid()

    swish = silu

    def gelu(self) -> Symbol:
        return self * self.tracer.elementwise("normal_cdf", self)

    def sum(self, dim: Any = None, keepdim: bool = False) -> Symbol:
        return self._reduced("sum", dim, keepdim)

    def mean(self, dim: Any = None, keepdim: bool = False) -> Symbol:
        return self.sum(dim, keepdim) / self.width

    def amax(self, dim: Any = None, keepdim: bool = False) -> Symbol:
        return self._reduced("max", dim, keepdim)

    def amin(self, dim: Any = None, keepdim: bool = False) -> Symbol:
        return -(-self).amax(dim, keepdim)

    def softmax(self, dim: int = -1) -> Symbol:
        e = (self - self.amax(dim, keepdim=True).detach()).exp()
        return e / e.sum(dim, keepdim=True)

    def log_softmax(self, dim: int = -1) -> Symbol:
        shifted = self - self.amax(dim, keepdim=True).detach()
        return shifted - shifted.exp().sum(dim, keepdim=True).log()

    def detach(self) -> Symbol:
        return self._viewed(self.tracer.elementwise("detach", self))

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Symbol, ...]:
        return self.split(chunk_size(self.width, chunks), dim)

    def split(self, split_size_or_sections: Any, dim: int = 0) -> tuple[Symbol, ...]:
        self.require_units(dim, "cuts")
        edges = itertools.accumulate(split_sizes(self.width, split_size_or_sections), initial=0)
        return tuple(itertools.starmap(self._slice, itertools.pairwise(edges)))

    def unsqueeze(self, dim: int) -> Symbol:
        if self.axes != 1 or dim not in (1, -1):
            raise Untraceable("adds an axis. Values are [batch, units]")
        return self._slice(0, 1)

    def __getitem__(self, index: Any) -> Symbol:
        rows, units = index if isinstance(index, tuple) and len(index) == 2 else (index, np.s_[:])
        if rows is ... or (isinstance(rows, slice) and rows == slice(None)):
            if units is None:
                return self.unsqueeze(1)
            if self.axes == 2 and isinstance(units, slice) and units.step in (None, 1):
                return self._slice(*units.indices(self.width)[:2])
            if self.axes == 2 and isinstance(units, int | np.integer):
                unit = self._slice(start := range(self.width)[units], start + 1)
                unit.axes = 1
                return unit
        raise Untraceable("indexes by more than a range of units, such as h[:, 2:5]")

    def twin(self, kind: type[Symbol]) -> Any:
        """The same value, which a change in place does not reach."""
        twin = object.__new__(kind)
        twin.tracer, twin.position, twin.width = self.tracer, self.position, self.width
        if self.axes == 1:
            twin.axes = 1
        return twin

    def require_units(self, dim: Any, verb: str) -> None:
        if self.axes != 2 or dim not in (1, -1, (1,), (-1,)):
            raise Untraceable(f"{verb} along the batch. Each sequence runs alone, so use dim=1")

    def _reduced(self, op: str, dim: Any, keepdim: bool) -> Symbol:
        self.require_units(dim, "reduces")
        return self.tracer.add(op, (self.position,), 1, axes=1 + keepdim)

    def _slice(self, start: int, stop: int) -> Symbol:
        if stop <= start:
            raise Untraceable("cuts a piece of no units")
        return self._viewed(self.tracer.add("slice", (self.position,), stop - start, start), start)

    def _viewed(self, view: Symbol, start: int = 0) -> Symbol:
        view.views = self.views = self.views or [self]
        view.offset = self.offset + start
        self.views.append(view)
        return view

    def __getattr__(self, name: str) -> NoReturn:
        if name == "position":
            raise Untraceable("uses a value whose view was changed in place. Write a = a + b")
        if hasattr(np.ndarray, name) and not name.startswith("_"):  # a condition is an array
            raise Untraceable(f"uses NumPy's {name}, which has no compiled form")
        raise AttributeError(f"'Tensor' object has no attribute {name!r}")

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(None), ()  # nor does it stop the cell from being copied

    def __repr__(self) -> str:
        return f"<a traced tensor of shape {self.shape}>"

    data = property(_refuse(_READS_VALUES), _refuse("replaces a tensor's values"))
    numpy = item = __array__ = __float__ = _refuse(_READS_VALUES)
    __bool__ = _refuse("branches on values, which a trace does not have. Use rc.where")
    __len__ = __iter__ = _BatchSize.__index__
    __setitem__ = _refuse("assigns to part of a tensor. Use rc.where or rc.cat")
    __rmatmul__ = _refuse("multiplies along the batch. Write h @ W.T")
    T = property(_refuse("transposes the batch. Write h @ W.T"))
    reshape = transpose = permute = squeeze = unbind = _refuse(
        "reshapes. Values are [batch, units]"
    )
    max = min = argmax = _refuse("asks where an extreme is. Use amax, amin or rc.maximum")
    to = backward = _refuse("works on a tensor that a trace does not have")


class Condition(Symbol):
    """What a comparison gives, which on the tape is an array of True and False."""

    @staticmethod
    def of(symbol: Symbol) -> Condition:
        return symbol.twin(Condition)

    def __and__(self, other: Any) -> Condition:
        return Condition.of(self.tracer.minimum(self, other))

    def __or__(self, other: Any) -> Condition:
        return Condition.of(self.tracer.maximum(self, other))

    def __invert__(self) -> Condition:
        return Condition.of(1 - self)

    def __add__(self, other: Any) -> Symbol:
        return self | other if _is_condition(other) else Symbol.__add__(self, other)

    def __mul__(self, other: Any) -> Symbol:
        return self & other if _is_condition(other) else Symbol.__mul__(self, other)

    __rand__, __ror__, __radd__, __rmul__ = __and__, __or__, __add__, __mul__

    def __getitem__(self, index: Any) -> Condition:
        return Condition.of(Symbol.__getitem__(self, index))

    def astype(self, dtype: Any) -> Symbol:
        return self.twin(Symbol)


def _is_condition(value: Any) -> bool:
    """In NumPy, the sum of two of these is True or False again."""
    return isinstance(value, Condition | bool) or getattr(value, "dtype", None) == np.bool_
