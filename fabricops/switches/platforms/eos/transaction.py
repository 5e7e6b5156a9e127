"""A change as a configuration session, committed with a timer."""

from __future__ import annotations

from collections.abc import Sequence

from fabricops.switches.platform import LABEL_PREFIX, Refusal, Transaction, must, parsing
from fabricops.switches.readers import json_in

_PENDING, _TIMED = "pending", "pendingCommitTimer"


class ConfigSession(Transaction):
    timed = True

    def obstacle(self) -> str | None:
        for name, state in self._states().items():
            if state == _TIMED:
                return f"the session {name} waits to be confirmed: confirm it first, or let its timer run out"
            if state == _PENDING and not name.startswith(LABEL_PREFIX):
                return f"someone has the configuration session {name} open: commit or abort it first"
        return None

    def start(self, commands: Sequence[str], timer_s: int) -> None:
        for name, state in self._states().items():
            if state == _PENDING and name.startswith(LABEL_PREFIX):  # EOS has room for five
                must(self.session, f"configure session {name} abort")
        must(self.session, f"configure session {self.label}")
        try:
            for command in commands:
                must(self.session, command)
        except Refusal:
            self.session.run("abort")
            raise
        must(self.session, "end")
        timer = f"{timer_s // 3600:02}:{timer_s // 60 % 60:02}:{timer_s % 60:02}"
        must(self.session, f"configure session {self.label} commit timer {timer}")

    def confirm(self) -> None:
        if self._states().get(self.label) == _TIMED:
            must(self.session, f"configure session {self.label} commit")

    def abort(self) -> None:
        if self._states().get(self.label) in (_PENDING, _TIMED):
            must(self.session, f"configure session {self.label} abort")

    def save(self) -> None:
        must(self.session, "write memory")

    def _states(self) -> dict[str, str]:
        """From 4.32, a session with a running timer calls itself committed, and is named apart."""
        with parsing("the list of sessions"):
            shown = json_in(must(self.session, "show configuration sessions detail | json"))
            states = {name: each["state"] for name, each in shown["sessions"].items()}
            return states | ({name: _TIMED} if (name := shown.get("commitTimerSessionName")) else {})
