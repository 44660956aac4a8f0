"""An uploaded file, the visitor's word on how to read it, and the task that it makes."""

import io
import zipfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import rnncore as rc
from rnncore.data._uses import READING_OPTIONS, choose_use, read_for, task_for
from rnncore_app import limits

T = TypeVar("T")

USES = {"forecast": "Forecast", "classify": "Classify", "text": "Text"}


class Upload:
    """The lab holds it, because the upload widget forgets its file on a page switch."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name, self.content = name, content
        self._options: dict[str, dict[str, Any]] = {use: {} for use in USES}
        self._latest: dict[str, tuple[str, Any]] = {}  # a long table is slow to read again
        self.use = "forecast"
        self.doubt: rc.AmbiguousData | None = None  # what must be asked before the use is known
        self.answer()

    @property
    def options(self) -> dict[str, Any]:
        """The guesses that were overridden for the current use: the reader's and the task's."""
        return self._options[self.use]

    def override(self, **options: Any) -> None:
        """None goes back to guessing."""
        merged = self.options | options
        self._options[self.use] = {k: v for k, v in merged.items() if v not in (None, [], "")}

    def answer(self, use: str | None = None, **reading: Any) -> None:
        """Settle the use: by the visitor's word, or from the file once it can be read."""
        self.doubt = None
        if use:
            self.use = use
            return
        for options in self._options.values():
            options.update(reading)
        try:
            choice = choose_use(self.content, self.name, self.options)
        except rc.AmbiguousData as doubt:
            self.doubt = doubt
        else:
            self.use = choice.use
            self._latest["data"] = repr((self.use, self._reading)), choice.data

    @property
    def _reading(self) -> dict[str, Any]:
        return {k: v for k, v in self.options.items() if k in READING_OPTIONS[self.use]}

    def read(self) -> rc.data.Table | str | rc.DataError:
        return self._once("data", self._reading, read_for, self.content)

    def task(self, target: str | None, horizon: int) -> rc.data.Task | rc.DataError:
        data, options = self.read(), self.options
        if isinstance(data, rc.DataError):
            return data
        if self.use == "forecast":
            others = [name for name in options.get("inputs", ()) if name != target]
            options = options | {"target": target, "horizon": horizon, "inputs": others}
        return self._once("task", options, task_for, data)

    def _once(
        self, what: str, options: object, make: Callable[..., T], data: object
    ) -> T | rc.DataError:
        key = repr((self.use, options))
        if self._latest.get(what, ("",))[0] != key:
            try:
                self._latest[what] = key, make(self.use, data, self.name, options)
            except ValueError as error:
                is_own = isinstance(error, rc.DataError)
                self._latest[what] = key, error if is_own else rc.DataError(str(error))
        return self._latest[what][1]


def open_run(content: bytes) -> rc.Run:
    """`rc.load`, within the room that a server has for one run."""
    size = 0
    with suppress(Exception):  # whatever is wrong with the archive, rc.load will say it better
        size = sum(info.file_size for info in zipfile.ZipFile(io.BytesIO(content)).infolist())
    if size > limits.RUN_BYTES:
        raise rc.FormatError(
            f"This run unpacks to {size // limits.MB:,} MB, and the app opens up to "
            f"{limits.RUN_BYTES // limits.MB} MB. Open it in Python, with rc.load."
        )
    return rc.load(content)
