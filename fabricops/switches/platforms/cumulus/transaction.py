"""A change as an NVUE revision, applied with a timer."""

from __future__ import annotations

import re
from collections.abc import Sequence

from fabricops.switches.platform import SwitchError, Transaction, must, parsing
from fabricops.switches.readers import json_in

_STAGED = ("pending", "invalid", "ays_fail", "ays_no")


class Revision(Transaction):
    """Revisions have numbers and no names, so ours is known by a note that is made before anything is staged."""

    timed = True

    def obstacle(self) -> str | None:
        states, ours = self._states(), self.memory.recall("revision", ever=True)
        if waiting := [number for number, state in states.items() if state == "confirm"]:
            return f"revision {waiting[0]} waits to be confirmed: confirm it, or let its timer run out"
        if states.get(ours) not in _STAGED and must(self.session, "nv config diff").strip():
            return "someone has staged changes (see `nv config diff`): apply or detach them first"
        return None

    def start(self, commands: Sequence[str], timer_s: int) -> None:
        self._discard(self.memory.recall("revision", ever=True))
        number, staged = self._open(commands[0])
        self.memory.note("revision", number)
        for command in commands[staged:]:
            must(self.session, command)
        # With -y, NVUE would also agree to overwrite files that were edited by hand, which no timer takes back.
        said = must(self.session, f"nv config apply --confirm {timer_s}s --assume-no")
        if self._states().get(number) != "confirm":
            raise SwitchError(f"the switch did not apply the change: {' '.join(said.split())[:400]}")

    def confirm(self) -> None:
        ours = self.memory.recall("revision")
        if self._states().get(ours) == "confirm":
            must(self.session, f"nv config apply {ours} --confirm-yes")

    def abort(self) -> None:
        ours = self.memory.recall("revision")
        if self._states().get(ours) == "confirm":
            must(self.session, f"nv config apply {ours} --confirm-no")
        else:
            self._discard(ours)

    def save(self) -> None:
        must(self.session, "nv config save")

    def _open(self, first: str) -> tuple[str, int]:
        """A new revision, and how many commands it has. Before 5.12 there is no `attach`: the first one opens it."""
        attached = self.session.run("nv config attach applied -y")
        if attached.status == 0 and (number := re.search(r"rev_id: (\d+)", attached.stdout)):
            return number[1], 0
        earlier = self._states()
        self.session.run("nv config detach")
        must(self.session, first)
        if opened := [number for number in self._states() if number not in earlier]:
            return opened[-1], 1
        self.session.run("nv config detach")
        raise SwitchError(f"`{first}` did not open a revision")

    def _discard(self, number: str | None) -> None:
        if number and self._states().get(number) in _STAGED:
            must(self.session, "nv config detach")
            self.session.run(f"nv config delete {number}")
            self.memory.note("revision", "")

    def _states(self) -> dict[str, str]:
        with parsing("the list of revisions"):
            revisions = json_in(must(self.session, "nv config revision -o json"))
            return {number: revision.get("state") for number, revision in revisions.items()}
