"""Reading files as people save them, and writing files whole or not at all."""

from __future__ import annotations

import codecs
import json
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fabricops.model.errors import InputError
from fabricops.model.limits import CAPTURE_FILE_BYTES, MIB

_AS_WINDOWS = "fabricops-windows-1252"


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    stray = error.object[error.start : error.end]
    return stray.decode("cp1252", "replace") if error.encoding == "utf-8" else "\N{REPLACEMENT CHARACTER}", error.end


codecs.register_error(_AS_WINDOWS, _as_windows)


def read_bytes(path: Path, limit: int = CAPTURE_FILE_BYTES) -> bytes:
    """A file's content; a missing, unreadable or oversized file is an InputError."""
    too_large = InputError(f"{path} is larger than the limit of {limit // MIB} MiB")
    try:
        with path.open("rb") as stream:
            if os.fstat(stream.fileno()).st_size > limit:
                raise too_large
            chunks, size = [], 0
            while chunk := stream.read(16 * MIB):
                size += len(chunk)
                if size > limit:
                    raise too_large
                chunks.append(chunk)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return b"".join(chunks)


def decode(data: bytes) -> str:
    """Text with plain newlines, from UTF-8, UTF-16 or UTF-32. A byte that is no UTF-8 is one of Windows-1252."""
    text = data.decode(json.detect_encoding(data), _AS_WINDOWS)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(path: Path, limit: int = CAPTURE_FILE_BYTES) -> str:
    return decode(read_bytes(path, limit))


@contextmanager
def atomic_file(path: Path, mode: int = 0o644) -> Iterator[BinaryIO]:
    """A stream whose content replaces `path` only once it is complete and on disk. Folders are made as needed."""
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout, which a rename would destroy
            with path.open("wb") as stream:
                yield stream
            return
        path = Path(os.path.realpath(path))
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".part")
        try:
            with os.fdopen(descriptor, "wb") as stream:
                os.fchmod(descriptor, stat.S_IMODE(path.stat().st_mode) if path.exists() else mode)
                yield stream
                stream.flush()
                os.fsync(descriptor)
            os.replace(temporary, path)
        except BaseException:
            Path(temporary).unlink(missing_ok=True)
            raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def write_atomically(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    with atomic_file(path, mode) as stream:
        stream.write(content.encode("utf-8", "replace") if isinstance(content, str) else content)
