"""One Netmiko login as a Session: a line goes in, and its reply comes back with a status."""

from __future__ import annotations

import re
import secrets
import select
import time
from collections.abc import Callable

import paramiko
from netmiko import BaseConnection

from fabricops.model.evidence import Output
from fabricops.model.limits import DEVICE_OUTPUT_BYTES, MIB
from fabricops.switches.platform import Dialect, SwitchError

# Typed with quotes in the middle, so that the echo of the line is not taken for them. `cat` keeps pagers away.
# No prompt is looked for, and the mark is one that no reply can hold.
_MARK = secrets.token_hex(4)
_WRAPPED = f"echo fabricops''-begins; {{}} 2>&1 | cat; echo fabricops''-ends-{_MARK} ${{{{PIPESTATUS[0]}}}}"
_BEGINS, _ENDS = "fabricops-begins\n", re.compile(rf"fabricops-ends-{_MARK} (\d+)\n")
_ECHO = 30
_TAIL = 1000


class NetmikoSession:
    """`patience` gives the seconds that the next reply may take.

    Netmiko's own `send_command` has no status, takes a `#` in a reply for a prompt, and waits out its timeout on a
    connection that is closed.
    """

    def __init__(self, connection: BaseConnection, dialect: Dialect, patience: Callable[[], float]) -> None:
        self._connection = connection
        self._dialect = dialect
        self._patience = patience
        start = dialect.prompt or rf"{re.escape(connection.base_prompt[:16])}[^\n]*"
        self._prompt = re.compile(rf"\n{start}[>#] ?\Z")

    def run(self, command: str, question: tuple[str, str] | None = None) -> Output:
        command = command.strip()
        if not command.isprintable():
            raise SwitchError(f"{command[:80]!r} is not one line of text, and was not sent")
        if self._dialect.refusal is None:
            text, end = self._exchange(command, _WRAPPED.format(command), _BEGINS, _ENDS, question)
            return Output(int(end[1]), text, "")
        text = self._exchange(command, command, command[:_ECHO], self._prompt, question)[0].partition("\n")[2]
        if self._dialect.noise:
            text = re.sub(rf"(?m)^(?:{self._dialect.noise})$\n?", "", text)
        return Output(int(self._dialect.refuses(command, text)), text, "")

    def _exchange(
        self, command: str, line: str, begins: str, ends: re.Pattern[str], question: tuple[str, str] | None
    ) -> tuple[str, re.Match[str]]:
        deadline, text, begun = time.monotonic() + self._patience(), "", False
        self._write(line, command)
        while True:
            text += self._read(command, deadline)
            if not begun and begins in text:
                begun, text = True, text.partition(begins)[2]
            if len(text) > DEVICE_OUTPUT_BYTES:
                raise SwitchError(f"its reply is larger than the limit of {DEVICE_OUTPUT_BYTES // MIB} MiB")
            if begun and (end := ends.search(text, max(0, len(text) - _TAIL))):
                return text[: end.start()], end
            if begun and question and re.search(question[0], text[-_TAIL:]):
                self._write(question[1], command)
                question = None

    def _write(self, line: str, command: str) -> None:
        try:
            self._connection.write_channel(line + self._connection.RETURN)
        except (OSError, EOFError, paramiko.SSHException):
            raise SwitchError(f"the connection was lost before `{command[:80]}`") from None

    def _read(self, command: str, deadline: float) -> str:
        channel = self._connection.remote_conn
        assert isinstance(channel, paramiko.Channel)
        if time.monotonic() > deadline:
            raise SwitchError(f"it stopped answering: `{command[:80]}` got no reply in time")
        if not channel.recv_ready() and (channel.closed or channel.eof_received):
            raise SwitchError(f"the connection was lost during `{command[:80]}`")
        select.select([channel], [], [], 0.2)
        return str(self._connection.read_channel()).replace("\r", "")
