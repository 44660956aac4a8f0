"""Where each visitor's files are, how much they may hold, and how long a student's are kept.

`rnncore app` sets the environment variables from its options.
"""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

import platformdirs

from rnncore_app import limits
from rnncore_app.shelf.files import write_private

OWNER = "owner"  # the key of whoever runs the app on their own computer
DAY = 24 * 3600
_EXPIRY = "expires"  # a file that holds the time, so that any server honours what one promised


def root() -> Path:
    chosen = os.environ.get("RNNCORE_SHELF")
    usual = platformdirs.user_data_path("rnn-lab", appauthor=False)
    return Path(chosen).expanduser().absolute() if chosen else usual


def folder_of(key: str) -> Path:
    return root() if key == OWNER else root() / "class" / key


def shelf_bytes(key: str) -> int:
    usual = 5000 if key == OWNER else 500
    return int(os.environ.get("RNNCORE_SHELF_MB") or usual) * limits.MB


def keep_days() -> int:
    return int(os.environ.get("RNNCORE_KEEP_DAYS") or 30)


def renew(folder: Path) -> bool:
    """Count a student's days from now. False if there is nothing to keep, or no way to say so."""
    with suppress(OSError):
        if folder.is_dir():
            write_private(folder / _EXPIRY, b"%d" % (time.time() + keep_days() * DAY))
            return True
    return False


def delete_expired(now: float, present: set[str]) -> None:
    for folder in root().glob("class/" + "[0-9a-f]" * 64):
        try:
            is_due = int((folder / _EXPIRY).read_bytes()) < now
        except (OSError, ValueError):  # as when the server was killed just after the first save
            is_due = False
            renew(folder)
        if is_due and folder.name not in present:
            shutil.rmtree(folder, ignore_errors=True)
