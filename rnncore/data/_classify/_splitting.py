"""Dealing sequences into training, validation and test."""

import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from ...devices import Array
from ...errors import DataError
from .._words import counted, listed
from ._examples import Examples

MAX_CLASSES = 200
TRAINING, VALIDATION, TEST = range(3)
PART_NAMES = {
    **dict.fromkeys(("train", "training"), TRAINING),
    **dict.fromkeys(("validation", "valid", "val", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}
_HELD_OUT = 0.15  # for validation, and again for test
_FEWEST_SEQUENCES = 10


def find_classes(labels: list[str], column: str | None, notes: list[str]) -> list[str]:
    counts = Counter(labels)
    if len(counts) == 1:
        raise DataError(
            f"Every sequence has the label {listed(counts)} in column {column!r}, and "
            "classifying needs two or more classes."
        )
    if len(labels) < _FEWEST_SEQUENCES:
        raise DataError(
            f"There are only {len(labels)} labelled sequences, and training, validation and test "
            f"need {_FEWEST_SEQUENCES} or more."
        )
    if len(counts) > min(len(labels) / 2, MAX_CLASSES):
        raise DataError(
            f"Column {column!r} has {len(counts):,} different values for {len(labels):,} "
            f"sequences, such as {listed(list(counts)[:3])}. A label has up to {MAX_CLASSES} "
            "classes, each with several examples. If this is an id or a quantity, pass label= "
            "another column."
        )
    plain = {
        label: unicodedata.normalize("NFKC", label).casefold().strip(".! ") for label in counts
    }
    spellings = Counter(plain.values())
    if alike := sorted(label for label in counts if spellings[plain[label]] > 1):
        notes.append(f"The labels {listed(alike)} look alike, but are separate classes.")
    return sorted(counts, key=lambda label: (_natural(label), label))


def _natural(label: str) -> list[Any]:
    """Puts "class 2" before "class 10"."""
    return [int(piece) if k % 2 else piece for k, piece in enumerate(re.split(r"(\d{1,9})", label))]


def split(examples: Examples, classes: Array, notes: list[str]) -> tuple[Array, Array, Array]:
    """The numbers of the training, validation and test sequences, each list shuffled.

    It depends on the labels, the order and which sequences are identical, never on their values.
    """
    seen: dict[Any, int] = {}
    contents = (s if isinstance(s, str) else (s + 0.0).tobytes() for s in examples.sequences)
    originals = np.array([seen.setdefault(content, k) for k, content in enumerate(contents)])
    if any(examples.parts):
        parts = _given_parts(examples)
        if VALIDATION not in parts:
            _deal(parts, originals, classes, [VALIDATION])
    else:
        parts = np.full(len(classes), TRAINING)
        _deal(parts, originals, classes, [VALIDATION, TEST])

    # A copy is no fresh evidence, be it of a training sequence or of another held-out one.
    earliest = np.full(len(parts), TEST)
    np.minimum.at(earliest, originals, parts)
    cases = np.stack([originals, classes, parts], axis=1)
    is_fresh = np.zeros(len(parts), bool)
    is_fresh[np.unique(cases, axis=0, return_index=True)[1]] = True
    used = (parts == TRAINING) | (is_fresh & (parts == earliest[originals]))
    if copies := len(parts) - len(seen):
        notes.append(
            f"Found {counted(copies, 'sequence')} identical to an earlier one. None is both "
            f"trained on and scored, and none is scored twice, which leaves out {(~used).sum():,}."
        )
    if disputed := len(set(originals[classes != classes[originals]].tolist())):
        notes.append(f"Copies of {counted(disputed, 'sequence')} have different labels.")
    chosen = [np.flatnonzero(used & (parts == part)) for part in (TRAINING, VALIDATION, TEST)]
    if len(set(classes[chosen[TRAINING]].tolist())) < 2 or min(map(len, chosen)) < 2:
        raise DataError(
            f"There are too few examples: the {len(seen):,} different sequences give "
            "{:,} for training, {:,} for validation and {:,} for test. ".format(*map(len, chosen))
            + "At least two classes need three or more different sequences each."
        )
    training, validation, test = (np.random.default_rng(0).permutation(part) for part in chosen)
    return training, validation, test


def _given_parts(examples: Examples) -> Array:
    for name, part in zip(examples.ids, examples.parts, strict=True):
        if part.lower() not in PART_NAMES:
            raise DataError(
                f"Sequence {name!r} has {part!r} in the split column, which must hold 'train', "
                "'validation' or 'test'. Pass split=False to split at random."
            )
    parts = np.array([PART_NAMES[part.lower()] for part in examples.parts])
    if TEST not in parts:  # then the only held-out part must stay clear of choosing weights
        parts[parts == VALIDATION] = TEST
    return parts


def _deal(parts: Array, originals: Array, classes: Array, into: list[int]) -> None:
    """Move a share of each class out of training, identical sequences together."""
    rows = np.flatnonzero(parts == TRAINING)
    _, firsts, groups = np.unique(originals[rows], return_index=True, return_inverse=True)
    dealt = np.full(len(firsts), TRAINING)
    for k in np.unique(classes[rows]):
        members = np.flatnonzero(classes[rows[firsts]] == k)
        members = np.random.default_rng(0).permutation(members[np.argsort(firsts[members])])
        if len(members) > len(into):
            share = max(round(_HELD_OUT * len(members)), 1)
            dealt[members[: share * len(into)]] = np.repeat(into, share)
    parts[rows] = dealt[groups]
