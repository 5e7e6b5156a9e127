"""The probe's access to a host: Evidence that reads what it is asked for, and keeps it.

Code that finds its way through a host, such as from a PCI address to a device's name, is therefore written once,
against Evidence: it records on the host and replays on the controller.
"""

from __future__ import annotations

import contextlib
import errno
import os
import time

from fabricops.model.evidence import ABSENT, NOT_RUN, Evidence, Inapplicable, Unreadable
from fabricops.model.limits import DEVICE_OUTPUT_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

COMMAND_TIMEOUT_S = 20.0
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_READ_AGAIN = (errno.EAGAIN, errno.EBUSY, errno.EIO, errno.ENODEV)


def attempt() -> contextlib.suppress:
    """`with attempt():` goes on after a reading that failed. The failure stays in the evidence."""
    return contextlib.suppress(Unreadable, Inapplicable)


def _failure(error: OSError) -> dict[str, str]:
    return {"error": ABSENT if error.errno in (errno.ENOENT, errno.ENOTDIR) else error.strerror or str(error)}


class Recorder(Evidence):
    """Files are read under `root`. With a root, commands come from the folder `tools` alone, or are not run.

    An empty file in `tools` stands for a program that the host has and that cannot run here.
    """

    def __init__(self, name: str, timeout_s: float, root: str | None = None, tools: str | None = None) -> None:
        sections: dict[str, Any] = {key: {} for key in ("files", "links", "listings", "commands", "notes")}
        super().__init__(name, {"time": time.time(), **sections})
        self._deadline = time.monotonic() + timeout_s
        self._root = os.path.realpath(root).rstrip("/") if root else ""
        self._in_folder = bool(root)
        self._tools = tools
        path = f"{os.environ.get('PATH', '')}:{_SYSTEM_PATH}".strip(":")
        self._environment = {**os.environ, "PATH": path, "LC_ALL": "C"}
        if root and not tools:
            self.record["rooted"] = True
        for key, name in (("boot_id", "random/boot_id"), ("host_name", "hostname")):
            found = self._read(f"/proc/sys/kernel/{name}")
            self.record[key] = found if isinstance(found, str) else None

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def local_path(self, path: str) -> str:
        """Where one of the host's paths is for this process."""
        return self._root + path

    def keep(self, folder: str, names: Iterable[str]) -> None:
        """Record these files of a folder, whether or not they can be read."""
        files = self.record["files"]
        for name in names:
            path = f"{folder}/{name}"
            if path not in files:
                files[path] = self._read(path)

    def keep_filtered(self, path: str, wanted: Callable[[str], str]) -> None:
        """Record only what `wanted` returns of a file: without its secrets, or the few lines that matter."""
        found = self._read(path)
        self.record["files"][path] = wanted(found) if isinstance(found, str) else found

    def keep_output(
        self, argv: Sequence[str], timeout_s: float = COMMAND_TIMEOUT_S, wanted: Callable[[str], str] | None = None
    ) -> None:
        """Record a command, with a deadline of its own, and perhaps only part of its standard output."""
        found = self._execute(argv, timeout_s)
        if wanted and isinstance(found, list):
            found[1] = wanted(found[1])
        self.record["commands"][" ".join(argv)] = found

    def keep_outputs(
        self,
        commands: Iterable[Sequence[str]],
        at_once: int = 4,
        timeout_s: float = COMMAND_TIMEOUT_S,
        wanted: Callable[[str], str] | None = None,
    ) -> None:
        """Record many commands, a few at a time."""
        import threading

        waiting = list(commands)[::-1]

        def work() -> None:
            with contextlib.suppress(IndexError):
                while True:
                    self.keep_output(waiting.pop(), timeout_s, wanted)

        workers = [threading.Thread(target=work, daemon=True) for _ in range(min(at_once, len(waiting)))]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()

    def answer_to(self, argv: Sequence[str], stdin: str, timeout_s: float) -> str | None:
        """What a command prints for some input, which is not recorded; None unless it succeeds without a complaint."""
        found = self._execute(argv, timeout_s, stdin.encode())
        return found[1] if isinstance(found, list) and found[0] == 0 and not found[2] else None

    def keep_note(self, key: str, work_out: Callable[[], Any]) -> None:
        """Record a JSON value that is worked out on the host, or the OSError that prevented it."""
        try:
            self.record["notes"][key] = {"value": work_out()}
        except OSError as error:
            self.record["notes"][key] = _failure(error)

    def _lookup(self, section: str, key: str) -> Any:
        if key not in self.record[section] and section in ("files", "links", "listings"):
            read = {"files": self._read, "links": self._resolve, "listings": self._list}[section]
            self.record[section][key] = read(key)
        return super()._lookup(section, key)

    def maybe_run(self, argv: Sequence[str]) -> Any:
        if " ".join(argv) not in self.record["commands"]:
            self.keep_output(argv)
        return super().maybe_run(argv)

    def _read(self, path: str, tries: int = 2) -> str | dict[str, str]:
        try:
            with open(self._root + path, "rb", buffering=0) as stream:
                chunks, size = [], 0
                while chunk := stream.read(65536):
                    size += len(chunk)
                    if size > DEVICE_OUTPUT_BYTES:
                        return {"error": "it is larger than the limit on a device's output"}
                    chunks.append(chunk)
        except OSError as error:
            if tries > 1 and error.errno in _READ_AGAIN:  # as during a driver reload
                time.sleep(0.02)
                return self._read(path, tries - 1)
            return _failure(error)
        return b"".join(chunks).decode("utf-8", "replace").removesuffix("\n")

    def _resolve(self, path: str) -> str | dict[str, str]:
        try:
            os.stat(self._root + path)
        except OSError as error:
            return _failure(error)
        return os.path.realpath(self._root + path).removeprefix(self._root)

    def _list(self, path: str) -> list[str] | dict[str, str]:
        try:
            return sorted(os.listdir(self._root + path))
        except OSError as error:
            return _failure(error)

    def _execute(self, argv: Sequence[str], timeout_s: float, stdin: bytes = b"") -> list[Any] | dict[str, str]:
        if self.rooted:
            return {"error": NOT_RUN}
        folders = [self._tools or ""] if self._in_folder else self._environment["PATH"].split(":")
        candidates = (os.path.join(folder, argv[0].lstrip("/") if self._in_folder else argv[0]) for folder in folders)
        program = next((candidate for candidate in candidates if os.path.isfile(candidate)), None)
        if program is None:
            return {"error": ABSENT}
        if self._in_folder and not os.path.getsize(program):
            return {"error": NOT_RUN}
        timeout_s = min(timeout_s, self.seconds_left)
        if timeout_s <= 0:
            return {"error": "the deadline passed before it could run"}
        return _run([program, *argv[1:]], self._environment, timeout_s, stdin)


def _run(argv: list[str], env: dict[str, str], timeout_s: float, stdin: bytes) -> list[Any] | dict[str, str]:
    import subprocess

    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            argv, stdin=pipe if stdin else subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=env, start_new_session=True
        )
    except OSError as error:
        return {"error": error.strerror or str(error)}
    try:
        stdout, stderr = process.communicate(stdin, timeout_s)
    except subprocess.TimeoutExpired:
        # Not waited for: a process that is stuck in a driver ignores even this.
        with contextlib.suppress(OSError):
            os.killpg(process.pid, 9)
        return {"error": f"no answer within {timeout_s:.3g} s"}
    if len(stdout) + len(stderr) > DEVICE_OUTPUT_BYTES:
        return {"error": "its output is larger than the limit on a device's output"}
    return [process.returncode, stdout.decode("utf-8", "replace"), stderr.decode("utf-8", "replace")]
