"""One recurrence contract (`_contract.py`) and its implementations."""

from ._select import NAMES

__all__ = ["NAMES"]
