"""Running one command on each of many hosts at once, through ClusterShell and the machine's own `ssh`."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ClusterShell.Engine.Engine import E_READ, E_WRITE
from ClusterShell.Task import task_self
from ClusterShell.Worker.Exec import ExecClient, ExecWorker

from fabricops.collect.clustershell import overriding
from fabricops.model.errors import InputError
from fabricops.model.evidence import Output
from fabricops.model.inventory import Connection
from fabricops.model.limits import DEVICE_OUTPUT_BYTES, MIB

# Wide, so that hosts that hang hold up no others. Each connection costs three file descriptors.
FANOUT = 256
NO_ANSWER = 255


class Command(NamedTuple):
    """`stdin` is called when the job starts, so that thousands of inputs are not held at once."""

    argv: Sequence[str]
    stdin: Callable[[], bytes] = bytes


def python_of(connection: Connection) -> list[str]:
    own = connection.root or (connection.local and connection.python == "python3")
    return [sys.executable] if own else shlex.split(connection.python)


def python_argv(connection: Connection) -> list[str]:
    """The host's Python, reading a script from its standard input."""
    return [*python_of(connection), "-I", "-S", "-"]


def run_commands(jobs: Mapping[str, Command], timeout_s: float, done: Callable[[str, Output], None]) -> None:
    """Run every job, each with `timeout_s` from its own start, and tell `done` as each one ends.

    A job that is cut short has the status NO_ANSWER, as a failed `ssh` has, and the reason as its error output.
    """
    names = list(jobs)
    for program in {job.argv[0] for job in jobs.values()}:
        if not shutil.which(program):
            raise InputError(f"{program} is not installed on this machine, and is needed to reach the hosts")

    @overriding
    class Client(ExecClient):  # type: ignore[misc]
        def _build_cmd(self) -> tuple[list[str], None]:
            return list(self.job.argv), None

        def _exec_nonblock(
            self, commandlist: list[str], shell: bool = False, env: Any = None
        ) -> subprocess.Popen[bytes]:
            """ClusterShell's own `fork` would copy this process's page tables for every host."""
            with contextlib.ExitStack() as stack:
                theirs = []
                for name in ("stdin", "stdout", "stderr"):
                    writes = name == "stdin"
                    far, near = os.pipe()[:: 1 if writes else -1]
                    stack.callback(os.close, far)
                    theirs.append(far)
                    os.set_blocking(near, False)
                    self.streams.set_stream(name, near, E_WRITE if writes else E_READ, retain=not writes)
                return subprocess.Popen(commandlist, stdin=theirs[0], stdout=theirs[1], stderr=theirs[2])

        def _start(self) -> Any:
            self.job = jobs[names[self.rank]]
            self.received = {"stdout": bytearray(), "stderr": bytearray()}
            self.refusal = f"no answer within {timeout_s:g} s"
            self._write(self.worker.SNAME_STDIN, self.job.stdin())
            self._set_write_eof(self.worker.SNAME_STDIN)
            return super()._start()

        def _handle_read(self, sname: str) -> None:
            self.received[sname] += self._read(sname)
            if len(self.received[sname]) > DEVICE_OUTPUT_BYTES:
                self.refusal = f"its output is larger than the limit of {DEVICE_OUTPUT_BYTES // MIB} MiB"
                self.abort()

        def _close(self, abort: bool, timeout: bool) -> None:
            if self.popen is None:
                return
            super()._close(abort, timeout)
            stdout, stderr = (data.decode("utf-8", "replace") for data in self.received.values())
            self.received.clear()
            output = Output(NO_ANSWER, stdout, self.refusal) if abort else Output(self.popen.returncode, stdout, stderr)
            done(names[self.rank], output)

    class Worker(ExecWorker):  # type: ignore[misc]
        SHELL_CLASS = Client

    if names:
        task = task_self()
        task.set_info("fanout", FANOUT)
        task.schedule(Worker(f"job[1-{len(names)}]", handler=None, timeout=timeout_s, command="", stderr=True))
        try:
            task.resume()
        finally:
            task.abort(kill=True)
