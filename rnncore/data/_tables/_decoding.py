"""From a path, bytes or an open file to text with plain line ends."""

import io
import os
import re
from pathlib import Path
from typing import IO

import charset_normalizer

from rnncore.data._tables._limits import LIMITS, check_size
from rnncore.errors import DataError

OTHER_FORMATS = {
    b"PK\x03\x04": "an Excel workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x93NUMPY": "a NumPy array",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF-": "a PDF document",
}
OTHER_TEXT_FORMATS = {
    r'\s*(\{\s*["}]|\[\s*[\[{\]]|\[[-+\d.,e\s]+(\]\s*)?$)': "JSON",
    r"\s*<(\?xml|!doctype|html|table)": "HTML or XML",
}
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0e-\x19]")


def read_text(
    source: str | os.PathLike[str] | bytes | IO[bytes] | IO[str],
    encoding: str | None,
    notes: list[str],
) -> str:
    content = _load(source)
    check_size(len(content), "bytes")
    text = content if isinstance(content, str) else _decode(content, encoding, notes)
    text = text.lstrip("\ufeff").rstrip("\x1a")  # a byte-order mark; DOS's end-of-file mark
    if not text or text.isspace():
        raise DataError("The file is empty.")
    if CONTROL_CHARACTERS.search(text, 0, 10_000):
        raise _not_csv("binary data")
    for pattern, kind in OTHER_TEXT_FORMATS.items():
        if re.match(pattern, text[:1_000], re.IGNORECASE):
            raise _not_csv(kind)
    # Python's csv module writes \r\r\n on Windows when the file is opened without newline="".
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _load(source: str | os.PathLike[str] | bytes | IO[bytes] | IO[str]) -> bytes | str:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, str | os.PathLike):
        return _load_path(source)
    if not hasattr(source, "read"):
        raise DataError(f"Expected a path, bytes or an open file, but got {type(source).__name__}.")
    try:
        # An upload is often read twice: before and after a question about it is answered.
        if isinstance(source, io.IOBase) and source.seekable():
            source.seek(0)
        return source.read(LIMITS["bytes"] + 1)
    except UnicodeError as error:
        raise DataError(
            f"The file was opened with the wrong encoding ({error}). Pass its path instead."
        ) from error


def _load_path(path: str | os.PathLike[str]) -> bytes:
    if "\n" in str(path):
        raise DataError("A str is read as a path. Wrap the table's own text in io.StringIO(text).")
    file = Path(path).expanduser()
    try:
        if file.is_dir():
            raise DataError(f"'{path}' is a folder, not a file.")
        check_size(file.stat().st_size, "bytes")
        with file.open("rb") as stream:
            return stream.read(LIMITS["bytes"] + 1)
    except FileNotFoundError as error:
        raise DataError(f"The file '{path}' does not exist.") from error
    except OSError as error:
        raise DataError(f"Cannot open '{path}': {error.strerror}.") from error


def _decode(data: bytes, encoding: str | None, notes: list[str]) -> str:
    for signature, kind in OTHER_FORMATS.items():
        if data.startswith(signature):
            raise _not_csv(kind)
    if encoding is None:
        encoding = _detect_encoding(data)
        if not encoding.startswith("utf"):
            notes.append(f"Read the text as {encoding}. If names look wrong, pass encoding=.")
    try:
        return data.decode(encoding)
    except LookupError as error:
        raise DataError(f"Unknown encoding {encoding!r}. Try 'utf-8' or 'cp1252'.") from error
    except UnicodeError as error:
        raise DataError(f"The file is not {encoding} text. Pass the right encoding=.") from error


def _detect_encoding(data: bytes) -> str:
    if b"\x00" not in data[:1_000] and data.decode("utf-8", "ignore").encode("utf-8") == data:
        return "utf-8"
    # Digits say nothing about a code page, and a header's few letters fit many, so the choice is
    # kept to the encodings that spreadsheets commonly write.
    unicode = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
    if b"\x00" not in data[:1_000] and not data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "cp1252"
    match = charset_normalizer.from_bytes(data[:4_096], cp_isolation=unicode, threshold=1).best()
    if match is None:
        raise _not_csv("binary data")
    return match.encoding


def _not_csv(kind: str) -> DataError:
    return DataError(f"The file holds {kind}, not a text table. Save the table as CSV.")
