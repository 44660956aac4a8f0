"""What pages that have not moved to the shelf still hold."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from rnncore_app.job import Job
from rnncore_app.visitors import current_visitor

T = TypeVar("T")


class Lab:
    def __init__(self) -> None:
        self.jobs: dict[Hashable, Job] = {}
        self.groups: dict[str, Any] = {}

    def group(self, page: str, make: Callable[[], T]) -> T:
        return current_visitor().group(page, make)

    def replace_group(self, page: str, group: T) -> T:
        self.groups = self.groups | {page: group}
        return group

    def keep(self, slot: Hashable, job: Job) -> None:
        self.jobs = self.jobs | {slot: job}


def current_lab() -> Lab:
    return current_visitor().group("lab", Lab)
