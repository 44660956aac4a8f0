"""A task made from users' own arrays.

`_arrays` works out what their shapes and types mean, and `_task` splits them and holds the
baselines. `_overlap` tells when a shuffle would leak.
"""

from ._task import Sequences

__all__ = ["Sequences"]
