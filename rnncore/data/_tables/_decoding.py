"""From a path, bytes or an open file to text with plain line ends."""

import codecs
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
WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
CODE_PAGES = ["cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030"]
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
    text = text.replace("\uff0e", ".").replace("\uff0d", "-")  # as East Asian keyboards type them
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
            if CONTROL_CHARACTERS.search(data[:10_000].decode("latin-1")):
                raise _not_csv("binary data")
            notes.append(f"Read the text as {encoding}. If names look wrong, pass encoding=.")
    try:
        return data.decode(encoding)
    except LookupError as error:
        raise DataError(f"Unknown encoding {encoding!r}. Try 'utf-8' or 'cp1252'.") from error
    except UnicodeError as error:
        raise DataError(f"The file is not {encoding} text. Pass the right encoding=.") from error


def _detect_encoding(data: bytes) -> str:
    if b"\x00" in data[:1_000] or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        sample, candidates = data[:4_096], WIDE_ENCODINGS
    elif data.decode("utf-8", "ignore").encode("utf-8") == data:
        return "utf-8"
    else:
        # Digits say nothing about a code page, and a lone accented letter fits nearly all of them.
        if not re.search(rb"[\x80-\xff]{4}", data[:100_000]):
            return "cp1252"
        lines = [line for line in data[:100_000].splitlines() if not line.isascii()]
        sample, candidates = b"\n".join(lines[:50]), CODE_PAGES
    match = charset_normalizer.from_bytes(sample, cp_isolation=candidates, threshold=1).best()
    if match is None:
        raise _not_csv("binary data")
    return match.encoding


def _not_csv(kind: str) -> DataError:
    return DataError(f"The file holds {kind}, not a text table. Save the table as CSV.")
