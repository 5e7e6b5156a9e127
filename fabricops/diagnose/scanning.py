"""Picking the few lines that matter out of a log of any size, a block at a time."""

from __future__ import annotations

import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from fabricops.model.errors import InputError

# Every line that is understood has one of these.
NEEDLES = (
    *(b"NCCL", b"NET/IB", b"ibv_", b"UCX", b"_log.c:", b"_ep.c:", b"_iface.c:", b"Error", b"xception", b"CUDA"),
    *(b"Xid", b"Detected ", b"exitcode", b"CANCELLED", b"RLIMIT", b"# ", b"job  terminated"),
)
_BLOCK = 128 * 1024
_SAMPLE, _SAMPLE_EVERY = 32 * 1024, 64 * 1024 * 1024
_LONGEST_LINE = 8192
# After such a line PyTorch prints "Last error:", and then a warning of NCCL's with nothing to know it by.
_QUOTING, _QUOTED_LINES = re.compile(rb"nccl[A-Za-z]+Error: "), 2
_NEXT_LINE = re.compile(rb"[^\n]{1,8192}")
_BREAKS = bytes.maketrans(b"\r\0", b"\n\n")


def scan(path: Path) -> Iterator[str]:
    """The lines with a needle, and those that PyTorch quotes. A file named .gz is unpacked."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            yield from _scan(stream, path)  # type: ignore[arg-type]
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _scan(stream: BinaryIO, path: Path) -> Iterator[str]:
    """A progress bar's carriage return ends a line, and so do the zeros that a crashed host leaves in a file."""
    rest, size, zeros, found, wanted = b"", 0, 0, False, 0
    sampled, keys = 0, _rare_bytes(b"")
    while (read := stream.read(_BLOCK)) or rest:
        if size >= sampled + _SAMPLE_EVERY or not size:
            sampled, keys = size, _rare_bytes(read[:_SAMPLE])
        size += len(read)
        if b"\0" in read:
            zeros += read.count(0)
        if b"\0" in read or b"\r" in read:
            read = read.translate(_BREAKS)
        block = rest + (read or b"\n")
        whole = block.rfind(b"\n") + 1
        rest = block[whole:][-_LONGEST_LINE:]
        spans = dict(_spans(block, whole, keys))
        quoting = [(end, _QUOTED_LINES) for start, end in sorted(spans.items()) if _QUOTING.search(block, start, end)]
        for after, count in [(0, wanted), *quoting]:
            quoted = [match.span() for match in islice(_NEXT_LINE.finditer(block, after, whole), count)]
            spans.update(quoted)
            wanted = count - len(quoted)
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


def _rare_bytes(sample: bytes) -> dict[bytes, bytes]:
    """What to search for to find each needle: a byte of it that is rare in text like this, or else all of it.

    The search for one byte is 30 times as fast as that for several, but each false hit costs 150 bytes of the latter.
    """
    counts = Counter(sample)
    rarest = {needle: min(needle, key=counts.__getitem__) for needle in NEEDLES}
    return {needle: bytes([byte]) if 150 * counts[byte] < len(sample) else needle for needle, byte in rarest.items()}


def _spans(block: bytes, limit: int, keys: dict[bytes, bytes]) -> Iterator[tuple[int, int]]:
    find = block.find
    for needle, key in keys.items():
        before, at = needle.index(key), find(key, 0, limit)
        while at >= 0:
            if block.startswith(needle, at - before):
                start, end = max(block.rfind(b"\n", 0, at) + 1, at - _LONGEST_LINE // 2), find(b"\n", at)
                yield start, min(end, start + _LONGEST_LINE)
                at = end
            at = find(key, at + 1, limit)
