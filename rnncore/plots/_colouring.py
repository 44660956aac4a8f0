"""How hidden states are coloured: by category where there are few, otherwise along a scale."""

from dataclasses import dataclass

import numpy as np

from .._checks import one_of
from ..analysis import Frame
from ..devices import Array
from ._style import CATEGORIES, GREY

_SIGNS = {-1: "−", 0: "0", 1: "+"}


@dataclass(frozen=True)
class Group:
    label: str
    color: str
    members: Array  # [T, B] booleans


@dataclass(frozen=True)
class Colouring:
    title: str
    groups: list[Group]  # empty for a scale
    values: Array  # [T, B]


def colouring(frame: Frame, by: str) -> Colouring:
    steps, sequences, _ = frame.states.shape
    if one_of("color", by, ("time", "input", "target")) == "time":
        return Colouring("time step", [], np.indices((steps, sequences))[0])
    channels = frame.inputs
    if by == "target":
        channels = {name: _next_known(values) for name, values in frame.targets.items()}
    signed = [name for name, values in channels.items() if np.isin(values, (-1, 0, 1)).all()][:3]
    if not signed:
        name, values = next(iter(channels.items()))
        return Colouring(f"{by}: {name}", [], values)
    signs = np.stack([channels[name] for name in signed], axis=-1).astype(int)
    if signs.all():
        return Colouring(f"{by}: {', '.join(signed)}", _patterns(signs), signs[..., 0])
    return Colouring(by, _pulses(signed, signs), signs[..., 0])


def _patterns(signs: Array) -> list[Group]:
    patterns = np.unique(signs.reshape(-1, signs.shape[-1]), axis=0)
    return [
        Group(" ".join(_SIGNS[sign] for sign in pattern), color, (signs == pattern).all(axis=-1))
        for pattern, color in zip(patterns, CATEGORIES, strict=False)
    ]


def _pulses(names: list[str], signs: Array) -> list[Group]:
    count, colors = np.count_nonzero(signs, axis=-1), iter(CATEGORIES)
    groups = [Group("no pulse", GREY, count == 0)]
    for k, name in enumerate(names):
        for sign in (1, -1):
            members = (count == 1) & (signs[..., k] == sign)
            groups.append(Group(f"{name} {_SIGNS[sign]}", next(colors), members))
    groups.append(Group("several", next(colors), count > 1))
    return [group for group in groups if group.members.any()]


def _next_known(values: Array) -> Array:
    """A step without a target takes the next one, which is what its state is working toward."""
    steps = np.where(np.isnan(values), len(values) - 1, np.arange(len(values))[:, None])
    return np.take_along_axis(values, np.minimum.accumulate(steps[::-1])[::-1], axis=0)
