"""Picking the few lines that matter out of a log of any size, a block at a time."""

from __future__ import annotations

import ctypes
import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from fabricops.model.errors import InputError

# Every line that is understood has one of these. Each starts with a rare character, which makes its search fast.
NEEDLES = (
    *(b"NCCL", b"NET/IB", b"Last error:", b"UCX", b"_log.c:", b"_ep.c:", b"_iface.c:", b"Error", b"xception"),
    *(b"CUDA", b"Xid", b"_kill", b"-kill", b"xitcode", b"CANCELLED", b"RLIMIT", b"# ", b"pirun "),
)
_BLOCK = 256 * 1024
_LONGEST_LINE = 8192
_QUOTES_NEXT = (b"Last error:", b"Last error: ")
_NEXT_LINE = re.compile(rb"[^\n]{1,8192}")
_BREAKS = bytes.maketrans(b"\r\0", b"\n\n")

# The C library's search is 3 to 30 times as fast as bytes.find.
_strstr = ctypes.CDLL(None).strstr
_strstr.restype, _strstr.argtypes = ctypes.c_void_p, (ctypes.c_void_p, ctypes.c_char_p)


def scan(path: Path) -> Iterator[str]:
    """The lines with a needle, and the one after `Last error:`. A file named .gz is unpacked."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            yield from _scan(stream, path)  # type: ignore[arg-type]
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _scan(stream: BinaryIO, path: Path) -> Iterator[str]:
    """A progress bar's carriage return ends a line, and so do the zeros that a crashed host leaves in a file."""
    rest, size, zeros, found, wanted = b"", 0, 0, False, False
    while (read := stream.read(_BLOCK)) or rest:
        size += len(read)
        if b"\0" in read:
            zeros += read.count(0)
        if b"\0" in read or b"\r" in read:
            read = read.translate(_BREAKS)
        block = rest + (read or b"\n")
        whole = block.rfind(b"\n") + 1
        rest = block[whole:][-_LONGEST_LINE:]
        spans = dict(_spans(block, whole))
        for after in [0] * wanted + [end for end in spans.values() if block.endswith(_QUOTES_NEXT, 0, end)]:
            quoted = _NEXT_LINE.search(block, after, whole)
            wanted = not quoted
            spans.update([quoted.span()] if quoted else ())
        for start in sorted(spans):
            line = block[start : spans[start]].decode("utf-8", "replace")
            found = found or "NCCL " in line or "Error" in line or "UCX " in line
            yield line
    if not size:
        raise InputError(f"{path} is empty")
    if zeros and not found:
        raise InputError(
            f"{path} is no text log: it is binary, an archive, or UTF-16. Give the log as the job wrote it"
        )


def _spans(block: bytes, limit: int) -> Iterator[tuple[int, int]]:
    base = ctypes.cast(block, ctypes.c_void_p).value or 0  # type: ignore[arg-type]
    for needle in NEEDLES:
        end = 0
        while (address := _strstr(base + end, needle)) and (at := address - base) < limit:
            start, end = block.rfind(b"\n", 0, at) + 1, block.find(b"\n", at)
            start = start if at - start < _LONGEST_LINE // 2 else at - _LONGEST_LINE // 2
            yield start, min(end, start + _LONGEST_LINE)
