"""The CPU default: any cell's whole time loop in one kernel, which `rnncore.compiler` generates."""

from .._contract import Request, Result
from .._stack import run_stack
from .scan import scan

__all__ = ["run", "scan"]


def run(request: Request) -> Result:
    return run_stack(scan, request)
