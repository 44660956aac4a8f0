"""The back end to read: plain array code, each step's backward beside its forward."""

from .scan import scan

__all__ = ["scan"]
