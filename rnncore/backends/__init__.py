"""One recurrence contract (`_contract.py`) and its implementations."""

from ._select import NAMES, why_unavailable

__all__ = ["NAMES", "why_unavailable"]
