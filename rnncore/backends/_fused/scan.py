"""Makes one pass's arrays, shares its sequences among threads, and collects the results."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...devices import Array
from .._contract import PassTrace, Request, ScanBackward, State, Weights
from .._stack import draw_noise
from .._threads import run_all
from .plan import Direction, Plan, counts_of, plan


def scan(
    request: Request, k: int, x: Array, state: State, active: Array | None, trace: PassTrace | None
) -> tuple[Array, State, ScanBackward]:
    graph, weights, needs = request.graphs[k], request.weights[k], request.needs_backward
    needs_dx = needs and (request.needs_dx or k >= request.directions)
    steps, batch, input_size = x.shape
    planned = plan(graph, x.dtype, steps, batch, needs, needs_dx, trace is not None)
    parameters = [weights[parameter.name] for parameter in graph.parameters]
    inputs = [x, *draw_noise(request, k, x, active)] if len(graph.inputs) > 1 else [x]
    counts, order, back = planned.counts, None, None
    if active is not None:
        order = _longest_first(active, planned.parts)
        counts, back = [counts_of(active[:, order[p]]) for p in planned.parts], np.argsort(order)

    histories, kept = [new() for new in planned.new_histories], planned.new_kept()
    sequences = [*_reordered(inputs, order), *histories, kept]
    _run(planned, planned.forward, parameters, counts, [*sequences, *_reordered(state, order)])
    sized = list(zip(histories, planned.widths, strict=True))
    if trace:
        trace.states = _reordered([history[1:, :, :width] for history, width in sized], back)
        trace.gates = _reordered([kept[:, :, place] for place in planned.gate_places], back)

    def backward(dy: Array, dlast: State) -> tuple[Array | None, State, Weights]:
        dx, dtotals = planned.new_dx(), planned.new_dtotals()
        dfirst = [np.empty(part.shape, x.dtype) for part in dlast]
        if dy.strides[2] != dy.itemsize:  # which the kernel would copy a number at a time
            dy = np.ascontiguousarray(dy)
        dy, *dends = _reordered([dy, *dlast], order)
        arrays = [*sequences, dy, dx, dtotals, *dends, *dfirst]
        sums = _run(planned, planned.backward, parameters, counts, arrays)
        dparameters = [np.zeros(parameter.shape, x.dtype) for parameter in parameters]
        kernels = planned.backward.kernels
        for part in zip(sums, counts, strict=True):  # in order, whichever thread finished first
            kernels.unpack((*part, *dparameters), kernels.sizes)
        if trace:
            trace.dstates = _reordered([dtotals[:, :, at] for at in planned.dtotal_places], back)
        dweights = {p.name: dp for p, dp in zip(graph.parameters, dparameters, strict=True)}
        if not needs_dx:
            return None, _reordered(dfirst, back), dweights
        dx, *dfirst = _reordered([dx[:, :, :input_size], *dfirst], back)
        return np.ascontiguousarray(dx), tuple(dfirst), dweights

    lasts = [history[steps % len(history), :, :width] for history, width in sized]
    y, *lasts = _reordered([histories[0][1:, :, : planned.widths[0]], *lasts], back)
    return np.ascontiguousarray(y), tuple(lasts), backward


def _run(
    planned: Plan,
    direction: Direction,
    parameters: list[Array],
    counts: list[Array],
    arrays: list[Array],
) -> list[Array]:
    """Each part gets its own rows of `arrays`. Returns each one's scratch memory."""
    (pack, run, _, sizes), packed = direction.kernels, direction.new_packed()
    pack((packed, *parameters), sizes)
    if len(counts) == 1:
        run((packed, scratch := direction.new_scratch(), *counts, *arrays), sizes)
        return [scratch]
    scratches, jobs = [direction.new_scratch() for _ in counts], list[Any]()
    for part, *own in zip(planned.parts, scratches, counts, strict=True):
        jobs.append(partial(run, (packed, *own, *[a[..., part, :] for a in arrays]), sizes))
    run_all(jobs)
    return scratches


def _longest_first(active: Array, parts: list[slice]) -> Array:
    """Within each part, so that those with a step are its first rows. Parts get like shares."""
    ranked = np.argsort(-active.sum(axis=0), kind="stable")
    turns = np.concatenate([np.arange(part.stop - part.start) for part in parts])
    order = np.empty_like(ranked)
    order[np.argsort(turns, kind="stable")] = ranked
    return order


def _reordered(arrays: Sequence[Array], order: Array | None) -> State:
    return tuple(arrays if order is None else [array.take(order, axis=-2) for array in arrays])
