"""How hidden states are coloured: by category where there are few, otherwise along a scale."""

import itertools
from dataclasses import dataclass

import numpy as np

from .._checks import one_of
from ..analysis import Frame
from ..devices import Array
from ._style import CATEGORIES, GREY


@dataclass(frozen=True)
class Colouring:
    title: str
    categories: dict[str, str]  # label -> colour; empty for a scale
    values: Array  # [T, B] each state's category number, or its place on the scale


def colouring(frame: Frame, by: str) -> Colouring:
    steps, sequences, _ = frame.states.shape
    if one_of("color", by, ("time", "input", "target")) == "time":
        return Colouring("time step", {}, np.indices((steps, sequences))[0])
    channels = frame.inputs
    if by == "target":
        channels = {name: _next_known(values) for name, values in frame.targets.items()}
    signed = [name for name, values in channels.items() if np.isin(values, (-1, 0, 1)).all()][:3]
    if not signed:
        name, values = next(iter(channels.items()))
        return Colouring(f"{by}: {name}", {}, values)
    signs = np.stack([channels[name] for name in signed], axis=-1).astype(int)
    return Colouring(by, *(_patterns(signs) if signs.all() else _pulses(signed, signs)))


def _patterns(signs: Array) -> tuple[dict[str, str], Array]:
    """A category for each combination of up and down."""
    count = signs.shape[-1]
    labels = [" ".join(pattern) for pattern in itertools.product("−+", repeat=count)]
    return dict(zip(labels, CATEGORIES, strict=False)), (signs > 0) @ 2 ** np.arange(count)[::-1]


def _pulses(names: list[str], signs: Array) -> tuple[dict[str, str], Array]:
    """A category for each kind of pulse that occurs."""
    labels = ["no pulse", *(f"{name} {sign}" for name in names for sign in "+−"), "several"]
    shades = (GREY, *CATEGORIES)
    single = 1 + 2 * np.abs(signs).argmax(axis=-1) + (signs.sum(axis=-1) < 0)
    count = np.count_nonzero(signs, axis=-1)
    kinds = np.select([count == 0, count == 1], [0, single], len(labels) - 1)
    present = np.unique(kinds)
    return {labels[kind]: shades[kind] for kind in present}, np.searchsorted(present, kinds)


def _next_known(values: Array) -> Array:
    """A step without a target takes the next one, which is what its state is working toward."""
    steps = np.where(np.isnan(values), len(values) - 1, np.arange(len(values))[:, None])
    return np.take_along_axis(values, np.minimum.accumulate(steps[::-1])[::-1], axis=0)
