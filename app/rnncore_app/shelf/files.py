"""Files that only their user can read, and that are whole whenever the server is killed."""

import io
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import rnncore as rc
from rnncore.formats._atomic import replacing
from rnncore_app import limits
from rnncore_app.scheduler import compute
from rnncore_app.worker.results import load


def make_private_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_private_folder(folder.parent)  # mkdir would leave the parents open to everyone
        folder.mkdir(0o700, exist_ok=True)


def write_private(path: Path, content: bytes) -> None:
    make_private_folder(path.parent)
    with replacing(path) as file:
        with suppress(OSError):  # a memory stick has no permissions
            Path(file.name).chmod(0o600)
        file.write(content)


class Stamp(NamedTuple):
    """Changes whenever a file does. Both are 0 if there is no file."""

    size: int = 0
    nanoseconds: int = 0  # when it was written


def stamp_of(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return Stamp()
    return Stamp(status.st_size, status.st_mtime_ns)


def open_run(content: bytes, notes: list[str] | None = None) -> rc.Run:
    """An uploaded run, within the room for one. Warnings are added to `notes`."""
    size = 0
    # Whatever is wrong with the archive, rc.load will say it better.
    with suppress(Exception), zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(info.file_size for info in archive.infolist())
    if size > limits.RUN_BYTES:
        raise rc.FormatError(
            f"This run unpacks to {size // limits.MB:,} MB, and the app opens up to "
            f"{limits.RUN_BYTES // limits.MB} MB. Open it in Python, with rc.load."
        )
    run, warnings = compute(load, content)
    if notes is not None:
        notes += warnings
    return run
