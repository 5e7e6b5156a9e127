"""`commit confirmed`, with our label as the commit's comment. A Junos commit also saves."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from fabricops.switches.platform import LABEL_PREFIX, SwitchError, Transaction, must

_HISTORY = "show system commit | no-more"
_TIME = r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)"
_LEAVING = (r"\[yes,no\]", "yes")


class ConfirmedCommit(Transaction):
    timed = True

    def obstacle(self) -> str | None:
        """Looked for in the shared mode, since leaving the exclusive one discards what is staged."""
        if pending := self._pending():
            whose = "an earlier run's" if LABEL_PREFIX in pending else "someone's"
            return f"{whose} `commit confirmed` is not confirmed: first let it roll back, or `commit` it ({pending})"
        entered = self.session.run("configure")
        if entered.status == 0:
            self._leave()
        if "changed but not committed" in entered.stdout:
            return "someone has changes that are not committed: first commit them, or drop them with `rollback 0`"
        if entered.status != 0 or "exclusive" in entered.stdout:
            return f"its configuration is locked: {' '.join(entered.stdout.split())[:200]}"
        return None

    def start(self, commands: Sequence[str], timer_s: int) -> None:
        self._commit(commands, f'commit confirmed {math.ceil(timer_s / 60)} comment "{self.label}"')

    def confirm(self) -> None:
        if self.label in self._pending():
            self._commit([], f'commit comment "{self.label} confirmed"')

    def abort(self) -> None:
        if self.label in self._pending():
            self._commit(["rollback 1"], f'commit comment "{self.label} undone"')

    def save(self) -> None:
        """The commit has."""

    def _pending(self) -> str:
        """The latest commit with its comment, if nothing has confirmed it since."""
        latest = re.search(r"^0\s.*(?:\n[ \t]+\S.*)*", must(self.session, _HISTORY), re.M)
        timer = re.search(r"commit confirmed, rollback in (\d+)", latest[0] if latest else "")
        if not latest or not timer or self._age(latest[0]) > timedelta(minutes=int(timer[1]) + 1):
            return ""
        return " ".join(latest[0].split()[1:])

    def _age(self, entry: str) -> timedelta:
        """A `commit check` confirms too, and leaves no entry. So one that has outlived its timer is confirmed."""
        now = re.search(f"Current time: {_TIME}", self.session.run("show system uptime | no-more").stdout)
        then = re.search(_TIME, entry)
        return datetime.fromisoformat(now[1]) - datetime.fromisoformat(then[1]) if now and then else timedelta()

    def _commit(self, commands: Sequence[str], commit: str) -> None:
        must(self.session, "configure exclusive")
        try:
            for command in commands:
                must(self.session, command)
            if "commit complete" not in (said := must(self.session, commit)):
                raise SwitchError(f"the switch did not commit: {' '.join(said.split())[:300]}")
        except SwitchError:
            with suppress(SwitchError):
                self.session.run("rollback 0")
                self._leave()
            raise
        self._leave()

    def _leave(self) -> None:
        self.session.run("exit configuration-mode", _LEAVING)
