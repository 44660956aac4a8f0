"""What the page's tabs share."""

import rnncore as rc
from rnncore_app.text import problem

from .explanations import BACKENDS

BADGES = {
    "agrees": ":green-badge[:material/check: agrees]",
    "rounding amplified": ":orange-badge[:material/moving: rounding amplified]",
    "disagrees": ":red-badge[:material/close: disagrees]",
}


def runnable_backends() -> list[str]:
    return [name for name in BACKENDS if not rc.backends.why_unavailable(name)]


def report_failures(failures: dict[str, str]) -> None:
    for what, why in failures.items():
        problem("A back end failed.", f"{what}: {why}")
