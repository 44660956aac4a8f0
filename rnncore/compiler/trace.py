"""Tracing: run a step on stand-ins for x and the state, which note what is done to them.

Whatever touches no stand-in, such as `self.log_tau.exp()`, is simply computed, on the tape. Where
its result meets a stand-in, it becomes a parameter of the graph. Tracing is quick enough to do at
every call, so a changed attribute takes effect. The graph is only built if the notes are new.
"""

from __future__ import annotations

import itertools
import math
import os
import re
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from ..autograd import Tensor
from ..autograd._recording import as_tensor, constant, tracer
from ..autograd._tape import recording
from ..devices import Array
from ..errors import BackendUnavailable
from .graph import Block, Graph, Node, Parameter
from .simplify import simplify
from .symbol import Condition, NoValues, Symbol, Untraceable, shape_of

Sampler: TypeAlias = Callable[[tuple[int, ...]], Array]  # random numbers of a shape
Note: TypeAlias = tuple[str, tuple[int, ...], int, Any]  # a Node as a tuple, quick to compare
Step: TypeAlias = Callable[[Tensor, list[Tensor], dict[str, Tensor]], list[Tensor]]

_MOST_NOTES = 2000


class Traced(NamedTuple):
    graph: Graph
    parameters: list[Tensor]  # the present values of `graph.parameters`
    noise: list[Sampler]  # for each of `graph.inputs` after x


def trace(
    step: Step,
    input_size: int,
    state_sizes: Mapping[str, int],
    like: Tensor,
    names: Mapping[Tensor, str],
) -> Traced:
    """`step(x, state, gates)` returns the new state and fills in its gates.

    `like` has the dtype and the device. `names` are for the parameters, if the graph is to be read.
    """
    notes = Tracer(like, names)
    x = notes.add("input", (), input_size, 0)
    state = [notes.add("state", (), size, k) for k, size in enumerate(state_sizes.values())]
    gates: dict[str, Tensor] = {}
    token = tracer.set(notes)
    try:
        results = step(x, [*state], gates)
        units = max(state_sizes.values())
        if any(gate.shape[-1:] not in ((), (1,), (units,)) for gate in gates.values()):
            raise Untraceable(f"includes a gate that does not have {units} units")
        graph = _graph(
            results=tuple([notes.operand(new, new.shape[-1]) for new in results]),
            gates=tuple([(name, notes.operand(gate, units)) for name, gate in gates.items()]),
            states=tuple(state_sizes),
            notes=tuple(notes.notes),
            parameters=tuple(notes.parameters),
        )
    except Untraceable as error:
        raise BackendUnavailable(_refusal(error, str(error))) from None
    except TypeError as error:
        if not re.search(r"\b(Symbol|Condition|_BatchSize)\b", str(error)):
            raise
        reason = f"does something that has no compiled form ({error})"
        raise BackendUnavailable(_refusal(error, reason)) from None
    finally:
        tracer.reset(token)
    return Traced(graph, notes.tensors, notes.noise)


@lru_cache(maxsize=256)
def _graph(
    notes: tuple[Note, ...],
    parameters: tuple[tuple[str, tuple[int, ...], bool], ...],
    states: tuple[str, ...],
    results: tuple[int, ...],
    gates: tuple[tuple[str, int], ...],
) -> Graph:
    nodes: list[Node] = []
    for op, args, width, detail in notes:
        nodes.append(Node(op, tuple(nodes[k] for k in args), width, detail))
    graph = Graph(
        inputs=tuple(node for node in nodes if node.op == "input"),
        states=dict(zip(states, nodes[1:], strict=False)),
        parameters=tuple(itertools.starmap(Parameter, parameters)),
        results=tuple(nodes[k] for k in results),
        gates={name: nodes[k] for name, k in gates},
    )
    return simplify(graph)


def _refusal(error: Exception, reason: str) -> str:
    """It names the innermost line that is not the engine's own."""
    libraries = f"{Path(__file__).parents[1]}{os.sep}", f"{Path(np.__file__).parent}{os.sep}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if not (f.filename.startswith(libraries) or ".pyx" in f.filename)]
    where = "What it returns or records "
    if own:
        source = f"\n    {own[-1].line}\n" if own[-1].line else " "
        where = (
            f"Line {own[-1].lineno} of {Path(own[-1].filename).name}, in {own[-1].name},{source}"
        )
    return (
        f"This cell cannot be compiled. {where}{reason}. "
        'With backend="auto" it runs as written, on the tape.'
    )


class Tracer:
    """The notes of one trace. Its last few methods stand in for the functions of the same names."""

    def __init__(self, like: Tensor, names: Mapping[Tensor, str]) -> None:
        self.like, self.names, self.no_values = like, names, NoValues(like.dtype)
        self.notes: list[Note] = []
        self.parameters: list[tuple[str, tuple[int, ...], bool]] = []
        self.tensors: list[Tensor] = []
        self.noise: list[Sampler] = []
        self._given: list[tuple[Any, Array]] = []  # each parameter, and its array at that moment
        self._was_recording = recording.get()

    def add(
        self, op: str, args: tuple[int, ...], width: int, detail: Any = None, axes: int = 2
    ) -> Symbol:
        if (position := len(self.notes)) >= _MOST_NOTES:
            raise Untraceable(f"takes the step past {_MOST_NOTES:,} operations")
        symbol = object.__new__(Symbol)
        symbol.tracer, symbol.position, symbol.width = self, position, width
        if axes == 1:
            symbol.axes = 1
        self.notes.append((op, args, width, detail))
        if args and self._was_recording and not recording.get():  # the step's own no_grad()
            symbol.position += 1
            self.notes.append(("detach", (position,), width, None))
        return symbol

    def elementwise(self, op: str, *operands: Any, detail: Any = None) -> Symbol:
        width, axes = 1, set()
        for operand in operands:
            if isinstance(operand, Symbol):
                width = max(width, operand.width)
                axes.add(operand.axes)
            elif type(operand) not in (int, float):
                width = max(width, *shape_of(operand)[-1:], 1)
        if 1 in axes and (2 in axes or width > 1):
            raise Untraceable("lines the sequences up with the units. Reduce with keepdim=True")
        args = tuple([self.operand(operand, width) for operand in operands])
        return self.add(op, args, width, detail, min(axes))

    def operand(self, value: Any, width: int) -> int:
        """Makes a stand-in, a number or an array `width` wide. Returns its note's position."""
        if type(value) is int:  # a float is a parameter, so that annealing it compiles nothing
            return self.add("constant", (), width, value).position
        if not isinstance(value, Symbol):
            k, shape = self.parameter(value)
            if len(shape) > 2 or math.prod(shape[:-1]) != 1:
                raise Untraceable(f"uses an array of shape {shape} elementwise, not one row")
            value = self.add("parameter", (), math.prod(shape), Block(k))
        if value.tracer is not self:
            raise Untraceable("uses a value that was kept from an earlier step. Make it a state")
        if value.width == width:
            return value.position
        if value.width != 1:
            raise ValueError(f"cannot broadcast {value.width} units against {width}")
        return self.add("broadcast", (value.position,), width).position

    def parameter(self, value: Any) -> tuple[int, tuple[int, ...]]:
        """Its number in the graph, and its shape."""
        for k, (known, array) in enumerate(self._given):
            if known is value and array is known._data:
                return k, array.shape
        tensor, k = as_tensor(value, self.like), len(self.tensors)
        self._given.append((tensor, tensor._data))
        # A computed tensor may yet be changed in place, which must not reach this use of it.
        is_leaf = tensor.requires_grad and tensor._origin is None
        self.tensors.append(tensor if is_leaf else constant(tensor._data, tensor._origin))
        self.parameters.append((self.names.get(tensor) or f"p{k}", tensor.shape, tensor is value))
        return k, tensor.shape

    def product(self, x: Symbol, matrix: Any, summed_axis: int) -> Symbol:
        if isinstance(matrix, Symbol):
            raise Untraceable("multiplies as matrices two values that depend on x or the state")
        if self.names and isinstance(matrix, Tensor) and matrix not in self.names:
            for original in _transposes(matrix, self.names)[:1]:
                matrix, summed_axis = original, 1 - summed_axis
        k, shape = self.parameter(matrix)
        if len(shape) != 2 or shape[summed_axis] != x.width or x.axes != 2:
            raise ValueError(f"cannot multiply matrices of shapes {x.shape} and {shape}")
        block = Block(k, 0, 0, summed_axis)
        return self.add("product", (self.operand(x, x.width),), shape[1 - summed_axis], block)

    def refuse(self, reason: str) -> NoReturn:
        raise Untraceable(reason)

    def stands_in(self, *arguments: Any) -> bool:
        """Whether a function with these arguments is given a stand-in."""
        for value in arguments:
            is_group = isinstance(value, list | tuple)
            if self.stands_in(*value) if is_group else isinstance(value, Symbol):
                return True
        return False

    def linear(self, x: Symbol, weight: Tensor, bias: Tensor | None) -> Symbol:
        y = self.product(x, weight, summed_axis=1)
        return y if bias is None else self.elementwise("add", y, bias)

    def cat(self, tensors: Sequence[Any], dim: int = 0) -> Symbol:
        for part in tensors:
            if not isinstance(part, Symbol):
                raise Untraceable("joins an array whose rows are not the sequences")
            part.require_units(dim, "joins")
        parts = tuple(self.operand(part, part.width) for part in tensors)
        return self.add("cat", parts, sum(part.width for part in tensors))

    def split(self, tensor: Symbol, split_size_or_sections: Any, dim: int = 0) -> Any:
        return tensor.split(split_size_or_sections, dim)

    def where(self, condition: Any, input: Any, other: Any) -> Symbol:
        if not isinstance(condition, Condition) and np.asarray(condition).dtype != bool:
            raise TypeError("expected a condition of True and False, such as x > 0")
        return self.elementwise("where", condition, input, other)

    def minimum(self, input: Any, other: Any) -> Symbol:
        return self.elementwise("minimum", input, other)

    def maximum(self, input: Any, other: Any) -> Symbol:
        return self.elementwise("maximum", input, other)

    def unshared(self, x: Symbol) -> Symbol:
        return x.twin(Symbol)

    def random_like(self, x: Symbol, sampler: Sampler) -> Symbol:
        self.noise.append(sampler)
        return self.add("input", (), x.width, len(self.noise), x.axes)


def _transposes(matrix: Tensor, tensors: Iterable[Tensor]) -> list[Tensor]:
    """Those whose `.T` this is, so that a reader sees their names."""
    if matrix.device != "cpu":
        return []
    layout = matrix.data.T.__array_interface__
    alike = [tensor for tensor in tensors if tensor.data.__array_interface__ == layout]
    is_detached = recording.get() and not matrix.requires_grad
    return [tensor for tensor in alike if not (is_detached and tensor.requires_grad)]
