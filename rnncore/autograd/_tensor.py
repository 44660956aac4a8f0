"""Tensor: an array that remembers how it was computed. Each gradient is beside its forward."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._checks import float_dtype, real_number
from ..devices import Array, Device, device_of, namespace, to_device, to_numpy
from ._indexing import own_index
from ._tape import Backward, Node, backpropagate, recording

TensorLike: TypeAlias = "Tensor | ArrayLike"
Axes: TypeAlias = int | tuple[int, ...] | None


class Tensor:
    """A float32 or float64 array whose operations are recorded for `backward()`.

    Its values are read-only. Assigning to `data` replaces them, so a backward pass that is still
    pending keeps the values that its forward pass used. CuPy cannot mark an array read-only, so
    on the GPU nothing stops a write into `data`: do not make one.
    """

    __slots__ = ("__weakref__", "_data", "_origin", "grad", "requires_grad")
    __array_ufunc__ = None  # makes NumPy leave `array * tensor` to the tensor

    def __init__(
        self,
        data: TensorLike,
        dtype: DTypeLike | None = None,
        requires_grad: bool = False,
        device: str | None = None,
    ) -> None:
        values = data.data if isinstance(data, Tensor) else data
        if dtype is None:
            dtype = np.float64 if getattr(values, "dtype", None) == np.float64 else np.float32
        device = device_of(values) if device is None else device
        self._start(_numbers(values, float_dtype(dtype), device, "data"), None, requires_grad)

    def _start(self, data: Array, origin: tuple[Node, int] | None, requires_grad: bool) -> None:
        self._data = _frozen(data)
        self._origin = origin  # the operation that made it, and which of its outputs it is
        self.requires_grad = requires_grad
        self.grad: Tensor | None = None

    @property
    def data(self) -> Array:
        """The values, read-only. Assign an array of the same shape to replace them."""
        return self._data

    @data.setter
    def data(self, values: TensorLike) -> None:
        data = as_tensor(values, self, "the new data").data
        if data.shape != self.shape:
            raise ValueError(f"expected new data of shape {self.shape}, got {data.shape}")
        self._data = data

    @property
    def shape(self) -> tuple[int, ...]:
        return self._data.shape

    @property
    def ndim(self) -> int:
        return self._data.ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._data.dtype

    @property
    def device(self) -> Device:
        return device_of(self._data)

    def to(self, device: str) -> Tensor:
        """This tensor on "cpu" or "cuda". Gradients flow back across the copy."""
        home = self.device
        if device == home:
            return self
        return unary(self, to_device(self._data, device), lambda dy: to_device(dy, home))

    def _move(self, device: str) -> None:
        """Change device in place, so that whoever holds this tensor follows it."""
        self._data = _frozen(to_device(self._data, device))
        if self.grad is not None:
            self.grad = constant(to_device(self.grad.data, device))

    def numpy(self) -> Array:
        """A NumPy copy of the values."""
        return to_numpy(self._data)

    def item(self) -> float:
        """The only value, as a Python float."""
        return float(self._data.item())

    def detach(self) -> Tensor:
        """The same values, cut off from the tape."""
        return constant(self._data)

    def backward(self, gradient: TensorLike | None = None) -> None:
        """Add d(self)/d(leaf) to the `grad` of every leaf tensor that requires it.

        `gradient` is dL/d(self), needed unless this tensor is a single number.
        """
        if not self.requires_grad:
            raise RuntimeError(
                "This tensor has no gradient to pass on: nothing it was computed from has "
                "requires_grad=True, or it was computed under no_grad()."
            )
        if gradient is None and self._data.size != 1:
            raise ValueError(
                f"backward() expected a single number, got shape {self.shape}. "
                "Reduce it with sum() or mean(), or pass a gradient of that shape."
            )
        dself = as_tensor(np.ones(self.shape) if gradient is None else gradient, self, "gradient")
        if dself.shape != self.shape:
            raise ValueError(f"expected a gradient of shape {self.shape}, got {dself.shape}")
        for leaf, dleaf in backpropagate(self, dself.data).items():
            dleaf = to_device(dleaf, leaf.device)  # its module may have moved since the forward
            leaf.grad = constant(dleaf if leaf.grad is None else leaf.grad.data + dleaf)

    def __len__(self) -> int:
        return len(self._data)

    def __float__(self) -> float:
        return self.item()

    def __bool__(self) -> bool:
        return bool(self._data)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if needs_gradient([self]):
            raise TypeError("NumPy would drop this tensor's gradient. Call .numpy() to mean that.")
        return np.asarray(self.numpy(), dtype=dtype)

    def __repr__(self) -> str:
        values = np.array2string(self.numpy(), separator=", ", precision=4, prefix="tensor(")
        tracked = ", requires_grad=True" if self.requires_grad else ""
        place = ", device='cuda'" if self.device == "cuda" else ""
        return f"tensor({values}, dtype={self.dtype}{place}{tracked})"

    def __add__(self, other: TensorLike) -> Tensor:
        other = as_tensor(other, self)
        return _binary(self, other, self.data + other.data, lambda dy: dy, lambda dy: dy)

    def __sub__(self, other: TensorLike) -> Tensor:
        other = as_tensor(other, self)
        return _binary(self, other, self.data - other.data, lambda dy: dy, lambda dy: -dy)

    def __mul__(self, other: TensorLike) -> Tensor:
        other = as_tensor(other, self)
        a, b = self.data, other.data
        return _binary(self, other, a * b, lambda dy: dy * b, lambda dy: dy * a)

    def __truediv__(self, other: TensorLike) -> Tensor:
        other = as_tensor(other, self)
        b, y = other.data, self.data / other.data
        return _binary(self, other, y, lambda dy: dy / b, lambda dy: -dy * y / b)

    def __matmul__(self, other: TensorLike) -> Tensor:
        other = as_tensor(other, self)
        a, b = self.data, other.data
        if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
            raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
        if b.ndim == 1:
            return (self @ other[:, None])[..., 0]
        if a.ndim == 1:
            return (self[None] @ other)[..., 0, :]
        return _binary(
            self,
            other,
            a @ b,
            lambda dy: dy @ b.swapaxes(-1, -2),
            lambda dy: a.swapaxes(-1, -2) @ dy,
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: TensorLike) -> Tensor:
        return as_tensor(other, self) - self

    def __rtruediv__(self, other: TensorLike) -> Tensor:
        return as_tensor(other, self) / self

    def __rmatmul__(self, other: TensorLike) -> Tensor:
        return as_tensor(other, self) @ self

    def __neg__(self) -> Tensor:
        return unary(self, -self.data, lambda dy: -dy)

    def __pow__(self, exponent: float) -> Tensor:
        x, n = self.data, real_number("the exponent", exponent, -math.inf)
        return unary(self, x**n, lambda dy: dy * n * x ** (n - 1) if n else dy * 0)

    def tanh(self) -> Tensor:
        y = namespace(self.data).tanh(self.data)
        return unary(self, y, lambda dy: dy * (1 - y * y))

    def sigmoid(self) -> Tensor:
        xp = namespace(self.data)
        y = xp.exp(-xp.logaddexp(0, -self.data))  # 1 / (1 + exp(-x)) without overflow
        return unary(self, y, lambda dy: dy * y * (1 - y))

    def relu(self) -> Tensor:
        xp = namespace(self.data)
        y = xp.maximum(self.data, 0)
        return unary(self, y, lambda dy: xp.where(y <= 0, 0, dy))

    def exp(self) -> Tensor:
        y = namespace(self.data).exp(self.data)
        return unary(self, y, lambda dy: dy * y)

    def log(self) -> Tensor:
        x = self.data
        return unary(self, namespace(x).log(x), lambda dy: dy / x)

    def sum(self, dim: Axes = None, keepdim: bool = False) -> Tensor:
        xp, shape = namespace(self.data), self.shape
        total = self.data.sum(axis=dim, keepdims=True)
        y = total if keepdim else total.squeeze(dim)
        return unary(self, y, lambda dy: xp.broadcast_to(dy.reshape(total.shape), shape))

    def mean(self, dim: Axes = None, keepdim: bool = False) -> Tensor:
        total = self.sum(dim, keepdim)
        return total / (self.data.size / max(total.data.size, 1))

    def reshape(self, *shape: int | tuple[int, ...]) -> Tensor:
        before = self.shape
        return unary(self, self.data.reshape(*shape), lambda dy: dy.reshape(before))  # type: ignore[arg-type]

    def transpose(self, dim0: int, dim1: int) -> Tensor:
        """Swap two axes."""
        return unary(self, self.data.swapaxes(dim0, dim1), lambda dy: dy.swapaxes(dim0, dim1))

    @property
    def T(self) -> Tensor:
        return unary(self, self.data.T, lambda dy: dy.T)

    def __getitem__(self, index: Any) -> Tensor:
        xp, shape = namespace(self.data), self.shape
        parts = index if isinstance(index, tuple) else (index,)
        may_repeat = any(np.ndim(part) for part in parts)
        index = own_index(parts, self.data) if may_repeat else index

        def backward(dy: Array) -> Array:
            dx = xp.zeros(shape, dy.dtype)
            if may_repeat:
                xp.add.at(dx, index, dy)
            else:
                dx[index] = dy
            return dx

        return unary(self, self.data[index], backward)


def tensor(
    data: TensorLike,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    device: str | None = None,
) -> Tensor:
    """Copy `data` into a new tensor: float64 if it is a float64 array, otherwise float32.

    `device` is "cpu" or "cuda"; by default, wherever `data` is.
    """
    return Tensor(data, dtype, requires_grad, device)


def as_tensor(value: TensorLike, like: Tensor, name: str = "the other operand") -> Tensor:
    """Cast a plain array to match `like`. A tensor must match already: it was made on purpose."""
    if not isinstance(value, Tensor):
        return constant(_numbers(value, like.dtype, like.device, name))
    if value.device != like.device:
        raise TypeError(
            f'expected {name} to be on "{like.device}", got a tensor on "{value.device}". '
            f'Move it with .to("{like.device}").'
        )
    if value.dtype != like.dtype:
        raise TypeError(
            f"expected {name} to be {like.dtype}, got a {value.dtype} tensor. "
            f'Create it with rc.tensor(..., dtype="{like.dtype}").'
        )
    return value


def constant(data: Array, origin: tuple[Node, int] | None = None) -> Tensor:
    """Wrap, without copying, an array that nobody else will change."""
    result = Tensor.__new__(Tensor)
    result._start(data, origin, requires_grad=origin is not None)
    return result


def needs_gradient(inputs: Sequence[Tensor]) -> bool:
    return recording.get() and any(source.requires_grad for source in inputs)


def record(inputs: Sequence[Tensor], outputs: Sequence[Array], backward: Backward) -> list[Tensor]:
    """Put one operation on the tape, and return its outputs as tensors."""
    if not needs_gradient(inputs):
        return [constant(output) for output in outputs]
    node = Node(inputs, backward, len(outputs))
    return [constant(output, (node, index)) for index, output in enumerate(outputs)]


def unary(x: Tensor, y: Array, dx: Callable[[Array], Array]) -> Tensor:
    return record([x], [y], lambda dy: [dx(dy)])[0]


def _binary(
    a: Tensor, b: Tensor, y: Array, da: Callable[[Array], Array], db: Callable[[Array], Array]
) -> Tensor:
    def backward(dy: Array) -> list[Array | None]:
        return [
            _unbroadcast(dx(dy), x.shape) if x.requires_grad else None
            for x, dx in ((a, da), (b, db))
        ]

    return record([a, b], [y], backward)[0]


def _unbroadcast(gradient: Array, shape: tuple[int, ...]) -> Array:
    """A value that broadcasting used many times gets the sum of those uses' gradients."""
    if gradient.shape == shape:
        return gradient
    added = gradient.ndim - len(shape)
    stretched = [added + axis for axis, size in enumerate(shape) if size == 1]
    return gradient.sum(axis=(*range(added), *stretched)).reshape(shape)


def _numbers(values: ArrayLike, dtype: np.dtype[Any], device: str, name: str) -> Array:
    array = to_device(values, device_of(values))
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected {name} to hold real numbers, got dtype {array.dtype}")
    return to_device(array.astype(dtype), device)


def _frozen(data: Array) -> Array:
    if device_of(data) == "cuda":
        return data
    view = np.asarray(data).view()
    view.flags.writeable = False
    return view
