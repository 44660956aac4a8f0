"""Telling a wrong result from rounding that the network itself amplifies."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...devices import Array
from .measuring import Measurement, Variant, results_of
from .problem import Problem
from .results import AGREES, AMPLIFIED, DISAGREES, TOLERANCES, Difference, Outcome

# The gap between 1 and the next number.
_EPSILON = {"float64": 2.0**-52, "float32": 2.0**-23, "tf32": 2.0**-10, "float16": 2.0**-10}

# Amplified rounding varies severalfold from one rounding to the next, so "as much" allows this.
AS_MUCH = 10


class Judge:
    def __init__(self, problem: Problem, reference: Measurement) -> None:
        self._problem = problem
        self._reference = reference
        self._roundings: dict[str, dict[str, float]] = {}

    def outcome(
        self, variant: Variant, origin: str, measured: Measurement, double: Measurement | None
    ) -> Outcome:
        """`double` is the same back end in float64, where a bug cannot hide behind rounding."""
        differences = {}
        # Chaos can excuse any error in the end, but none in the first few outputs.
        starts_right = (
            _errors(measured.short, self._reference.short)["y"] <= TOLERANCES[variant.precision]
        )
        for name, error in _errors(measured.arrays, self._reference.arrays).items():
            if error <= TOLERANCES[variant.precision]:
                differences[name] = Difference(error, AGREES, None)
                continue
            rounding = self._rounding(variant.precision)[name]
            trusted = starts_right and double is not None and self._is_sound(double)
            explained = trusted and error <= AS_MUCH * rounding
            differences[name] = Difference(error, AMPLIFIED if explained else DISAGREES, rounding)
        y, expected = measured.arrays["y"], self._reference.arrays["y"]
        by_step = np.abs(y - expected).max(axis=(1, 2)) / (np.abs(expected).max() or 1)
        return Outcome(*variant, origin, differences, by_step, measured.arrays, measured.losses)

    def _is_sound(self, double: Measurement) -> bool:
        """Strong chaos amplifies even float64's rounding. Then the first few steps must agree."""
        tolerance = TOLERANCES["float64"]
        return max(_errors(double.short, self._reference.short).values()) <= tolerance and all(
            error <= tolerance or error <= AS_MUCH * self._rounding("float64")[name]
            for name, error in _errors(double.arrays, self._reference.arrays).items()
        )

    def _rounding(self, precision: str) -> dict[str, float]:
        """The CPU's errors at this precision, at worst, when weights move by one rounding.

        Each nudge is tried both ways, so that a ReLU at the edge of zero is sure to cross it.
        """
        if precision not in self._roundings:
            cpu, size = Variant("numpy", precision), _EPSILON[precision]
            trials = [
                _errors(results_of(self._nudged(seed, sign * size), cpu), self._reference.arrays)
                for seed in range(3)
                for sign in (1, -1)
            ]
            self._roundings[precision] = {name: max(t[name] for t in trials) for name in trials[0]}
        return self._roundings[precision]

    def _nudged(self, seed: int, size: float) -> Problem:
        rng = np.random.default_rng(seed)
        weights = {
            name: weight * (1 + size * rng.choice([-1.0, 1.0], weight.shape))
            for name, weight in self._problem.weights.items()
        }
        return replace(self._problem, weights=weights)


def _errors(arrays: Mapping[str, Array], reference: Mapping[str, Array]) -> dict[str, float]:
    errors = {}
    for name, expected in reference.items():
        error = float(np.abs(arrays[name] - expected).max()) / float(np.abs(expected).max() or 1)
        errors[name] = math.inf if math.isnan(error) else error
    return errors
