"""What the page's tabs share."""

from rnncore_app.text import problem

BADGES = {
    "agrees": ":green-badge[:material/check: agrees]",
    "rounding amplified": ":orange-badge[:material/moving: rounding amplified]",
    "disagrees": ":red-badge[:material/close: disagrees]",
}


def report_failures(failures: dict[str, str]) -> None:
    for what, why in failures.items():
        problem("A back end failed.", f"{what}: {why}")
