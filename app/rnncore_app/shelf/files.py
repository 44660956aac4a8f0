"""Files that only their user can read, and that are whole whenever the server is killed."""

import io
import zipfile
from contextlib import suppress
from pathlib import Path

import rnncore as rc
from rnncore.formats._atomic import replacing
from rnncore_app import limits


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


def stamp_of(path: Path) -> str:
    """Changes whenever the file does. Empty if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"


def open_run(source: bytes | Path) -> rc.Run:
    """`rc.load`, within the room that a server has for one run."""
    size = 0
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    # Whatever is wrong with the archive, rc.load will say it better.
    with suppress(Exception), zipfile.ZipFile(file) as archive:
        size = sum(info.file_size for info in archive.infolist())
    if size > limits.RUN_BYTES:
        raise rc.FormatError(
            f"This run unpacks to {size // limits.MB:,} MB, and the app opens up to "
            f"{limits.RUN_BYTES // limits.MB} MB. Open it in Python, with rc.load."
        )
    return rc.load(source)
