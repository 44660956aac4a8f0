"""A visitor's runs: a folder of ordinary run files, each with a card beside it."""

from .card import Card
from .entry import Entry
from .shelf import Shelf, ShelfFull

__all__ = ["Card", "Entry", "Shelf", "ShelfFull"]
