"""A snapshot as a file: JSON, compressed with gzip unless its name ends in `.json`."""

from __future__ import annotations

import contextlib
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fabricops.model.errors import InputError
from fabricops.model.limits import DEVICE_OUTPUT_BYTES, MIB, SNAPSHOT_BYTES
from fabricops.model.snapshot import Snapshot
from fabricops.system.collector import without_collector
from fabricops.system.documents import require_version
from fabricops.system.files import atomic_file, decode, read_bytes

VERSION = 1

_GZIP = b"\x1f\x8b"
_HEAD = re.compile(rb'\{"version": %d, "time": ([0-9.]+), "devices": \{\n' % VERSION)
_PACK_FROM = 4096
_SECTIONS = {"files": str, "links": str, "listings": list, "commands": list, "notes": dict}


def write_snapshot(snapshot: Snapshot, path: Path) -> None:
    with atomic_file(path, 0o600) as file, contextlib.ExitStack() as stack:
        stream = file if path.suffix == ".json" else stack.enter_context(gzip.GzipFile("", "wb", 3, file, mtime=0))
        stream.write(f'{{"version": {VERSION}, "time": {snapshot.time!r}, "devices": {{'.encode())
        for index, (name, record) in enumerate(snapshot.devices.items()):
            entry = f"{',' if index else ''}\n{json.dumps(name)}: {json.dumps(record, separators=(',', ':'))}"
            stream.write(entry.encode())
        stream.write(b"\n}}\n")


def read_snapshot(path: Path, *, compact: bool = False) -> Snapshot:
    """With `compact`, for a snapshot that is only to be judged, a large one takes a fraction of the memory."""
    data = read_bytes(path, SNAPSHOT_BYTES)
    with without_collector():
        return (_compacted(data) if compact else None) or _whole(data, path)


def _compacted(data: bytes) -> Snapshot | None:
    """Read a device at a time. None for anything but a sound file in our own layout, which `_whole` then judges."""
    stream = gzip.GzipFile(fileobj=io.BytesIO(data)) if data.startswith(_GZIP) else io.BytesIO(data)
    lines, devices, size = io.BufferedReader(stream, MIB), {}, 0
    texts: dict[str, str] = {}
    with contextlib.suppress(ValueError, TypeError, RecursionError, OSError, EOFError, zlib.error):
        if head := _HEAD.fullmatch(lines.readline(100)):
            while (line := lines.readline(DEVICE_OUTPUT_BYTES)) != b"}}\n":
                [(name, record)] = json.loads(b"{%b}" % line.rstrip(b",\n")).items()
                if (size := size + len(line)) > SNAPSHOT_BYTES or not _is_record(record):
                    return None
                devices[name] = _compact(record, texts.setdefault)
            return None if lines.read(1) else Snapshot(float(head[1]), devices)
    return None


def _compact(record: dict[str, Any], shared: Callable[[str, str], str]) -> dict[str, Any]:
    """Hosts have their paths, and most of their values, in common. Long output is packed."""
    for answer in record.get("commands", {}).values():
        if type(answer) is list:
            stdout = answer[1]
            answer[1] = zlib.compress(stdout.encode(), 1) if len(stdout) > _PACK_FROM else shared(stdout, stdout)
    for name in _SECTIONS.keys() & record.keys():
        record[name] = {
            shared(key, key): shared(value, value) if type(value) is str else value
            for key, value in record[name].items()
        }
    return record


def _whole(data: bytes, path: Path) -> Snapshot:
    try:
        document = json.loads(decode(_inflated(data, path)))
    except (ValueError, RecursionError, zlib.error) as error:
        raise InputError(f"{path} is not a fabricops snapshot: it is cut short or is not JSON ({error})") from None
    document = require_version(document, VERSION, "snapshot", path)
    devices = document.get("devices")
    if not isinstance(devices, dict) or type(document.get("time")) not in (int, float):
        raise InputError(f"{path} is not a fabricops snapshot: it lacks `time` or `devices`")
    for name, record in devices.items():
        if not _is_record(record):
            raise InputError(f"{path} is damaged: the record of {name} does not have a snapshot's form")
    return Snapshot(document["time"], devices)


def _inflated(data: bytes, path: Path) -> bytes:
    """The size is found first, a piece at a time, so that a file that inflates without end takes no memory."""
    if not data.startswith(_GZIP):
        return data
    inflater = zlib.decompressobj(31)
    size, rest = 0, data
    while not inflater.eof:
        piece = len(inflater.decompress(rest, 16 * MIB))
        size, rest = size + piece, inflater.unconsumed_tail
        if size > SNAPSHOT_BYTES:
            raise InputError(f"{path} inflates to more than the limit of {SNAPSHOT_BYTES // MIB} MiB")
        if not piece and not inflater.eof:
            raise InputError(f"{path} is not a whole snapshot: it is cut short")
    return zlib.decompress(data, 31, size + 1)


def _is_record(record: Any) -> bool:
    if not isinstance(record, dict) or not isinstance(record.get("time", 0), (int, float)):
        return False
    sections = [(record.get(name, {}), kind) for name, kind in _SECTIONS.items()]
    if not all(isinstance(part, dict) and set(map(type, part.values())) <= {kind, dict} for part, kind in sections):
        return False
    answers = (each for each in record.get("commands", {}).values() if type(each) is list)
    return all(list(map(type, each)) == [int, str, str] for each in answers)
