"""One agent on each host of a traffic test, each behind an SSH connection that lasts as long as the test.

An agent ends its programs when its input closes, so however this process ends, nothing is left on the hosts.
"""

from __future__ import annotations

import contextlib
import json
import os
import resource
import secrets
import selectors
import subprocess
import time
from collections.abc import Mapping
from typing import Any

from fabricops.bench.on_host import agent
from fabricops.collect.script import LOADER, why_no_answer
from fabricops.collect.ssh import python_of
from fabricops.model.errors import InputError
from fabricops.model.evidence import Output
from fabricops.model.inventory import Connection
from fabricops.model.limits import DEVICE_OUTPUT_BYTES
from fabricops.probe.bundle import module_sources
from fabricops.system.ssh import host_argv

_FIRST_LINE = "import json, sys; exec(json.loads(sys.stdin.buffer.readline()))"
_MARK = agent.MARK.encode()
_CLOSING_S = 20
_LOGINS_AT_ONCE = 256


class _Agent:
    def __init__(self, argv: list[str], script: str) -> None:
        pipe = subprocess.PIPE
        try:
            # In a session of its own: Ctrl-C must not cut the connection before the agent has cleared up.
            self.process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        except OSError as error:
            raise InputError(f"cannot run {argv[0]}, which is needed to reach the hosts: {error.strerror}") from None
        assert self.process.stdin and self.process.stdout and self.process.stderr  # noqa: PT018
        self.stdin, self.stdout, self.stderr = self.process.stdin, self.process.stdout, self.process.stderr
        for stream in (self.stdin, self.stdout, self.stderr):
            os.set_blocking(stream.fileno(), False)
        self.unsent, self.received, self.said = bytearray(json.dumps(script).encode() + b"\n"), bytearray(), b""

    def exchange(self, selector: selectors.BaseSelector, stream: Any) -> dict[str, Any] | None:
        """Move what one stream is ready for, and return the reply once it is whole. Raises EOFError without one."""
        if stream is self.stdin:
            try:
                del self.unsent[: os.write(stream.fileno(), self.unsent)]
            except BrokenPipeError:
                self.unsent.clear()
            if not self.unsent:
                selector.unregister(stream)
            return None
        data = os.read(stream.fileno(), 1 << 20)
        if stream is self.stderr:
            self.said = (self.said + data)[-4096:]
            if not data:
                selector.unregister(stream)
            return None
        self.received += data
        line, whole, _ = self.received.partition(_MARK)[2].partition(b"\n") if b"\n" in data else (b"", b"", b"")
        if whole:
            self.received.clear()
            with contextlib.suppress(ValueError):
                return dict(json.loads(line))
        if whole or not data or len(self.received) > DEVICE_OUTPUT_BYTES:
            raise EOFError
        return None

    def last_words(self) -> str:
        self.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        said = (self.said + (self.stderr.read() or b"")).decode("utf-8", "replace")
        return why_no_answer(Output(self.process.returncode or 0, "", said.strip() or "the connection was lost"))


class Fleet:
    """`lost` says why each host that has stopped answering did. `errors` are those of the last request alone."""

    def __init__(self, connections: Mapping[str, Connection], timeout_s: float, longest_step_s: float) -> None:
        self.token = secrets.token_hex(8)
        self.lost: dict[str, str] = {}
        self.errors: dict[str, str] = {}
        self._connections, self._timeout_s = connections, timeout_s
        self._lease_s = int(longest_step_s + 30 * timeout_s)
        self._agents: dict[str, _Agent] = {}
        self._modules = f"SOURCES = {module_sources([agent.__name__])!a}\n{LOADER}"
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    def _token_of(self, host: str) -> str:
        """What marks the processes that a host's agent clears up. Hosts that are folders share one process table."""
        return f"{self.token}-{host}" if self._connections[host].root else self.token

    def ask(self, action: str, arguments: Mapping[str, Any], seconds: float = 0) -> dict[str, Any]:
        """Ask hosts at once for something that takes `seconds`. Those that fail are in `errors`, not in the result."""
        values: dict[str, Any] = {}
        self.errors = {host: self.lost[host] for host in arguments if host in self.lost}
        hosts = [host for host in arguments if host not in self.lost]
        step = len(hosts) if self._agents.keys() >= set(hosts) else _LOGINS_AT_ONCE
        for start in range(0, len(hosts), step or 1):
            batch = {host: self._agents.get(host) or self._start(host) for host in hosts[start : start + step]}
            for host, each in batch.items():
                request = {"action": action, "with": arguments[host], "timeout_s": self._timeout_s * 0.75}
                each.unsent += json.dumps(request).encode() + b"\n"
            for host, reply in self._replies(batch, seconds + self._timeout_s).items():
                if "error" in reply:
                    self.errors[host] = reply["error"]
                else:
                    values[host] = reply["value"]
        return values

    def close(self) -> None:
        """Returns once the hosts have cleared up."""
        for each in self._agents.values():
            each.stdin.close()
        deadline = time.monotonic() + _CLOSING_S
        for each in self._agents.values():
            with contextlib.suppress(subprocess.TimeoutExpired):
                each.process.wait(max(deadline - time.monotonic(), 0))
            each.process.kill()
            each.process.wait()
            each.stdout.close()
            each.stderr.close()

    def _start(self, host: str) -> _Agent:
        connection = self._connections[host]._replace(become=False)  # traffic needs no root, and jobs have none
        settings = {"token": self._token_of(host), "root": connection.root, "lease_s": self._lease_s}
        settings["tools"] = connection.tools or (os.devnull if connection.root else None)
        script = f"{self._modules}from {agent.__name__} import serve\nserve({settings!a})\n"
        argv = host_argv(connection, [*python_of(connection), "-I", "-S", "-c", _FIRST_LINE], self._timeout_s)
        self._agents[host] = _Agent(argv, script)
        return self._agents[host]

    def _replies(self, agents: Mapping[str, _Agent], timeout_s: float) -> dict[str, dict[str, Any]]:
        replies: dict[str, dict[str, Any]] = {}
        deadline = time.monotonic() + timeout_s
        with selectors.DefaultSelector() as selector:
            for host, each in agents.items():
                selector.register(each.stdin, selectors.EVENT_WRITE, host)
                selector.register(each.stdout, selectors.EVENT_READ, host)
                selector.register(each.stderr, selectors.EVENT_READ, host)
            while len(replies) < len(agents) and (left := deadline - time.monotonic()) > 0:
                for key, _ in selector.select(left):
                    if key.data not in replies:
                        self._step(selector, key, replies)
        for host in agents.keys() - replies.keys():
            agents[host].stdin.close()
            self.lost[host] = f"no answer within {timeout_s:g} s"
            replies[host] = {"error": self.lost[host]}
        return replies

    def _step(self, selector: selectors.BaseSelector, key: selectors.SelectorKey, replies: dict[str, Any]) -> None:
        host, each = key.data, self._agents[key.data]
        try:
            reply = each.exchange(selector, key.fileobj)
            if reply is None:
                return
        except EOFError:
            reply = None
        for stream in (each.stdin, each.stdout, each.stderr):
            with contextlib.suppress(KeyError):
                selector.unregister(stream)
        if reply is None:
            self.lost[host] = each.last_words()
        replies[host] = reply or {"error": self.lost[host]}
