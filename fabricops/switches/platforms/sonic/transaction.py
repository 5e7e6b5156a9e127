"""A change as writes to CONFIG_DB. SONiC has no timer, and a checkpoint marks the change until it is saved."""

from __future__ import annotations

import re
from collections.abc import Sequence

from fabricops.model.evidence import Evidence
from fabricops.switches.platform import Transaction, must

CHECKPOINTS = "ls -1 /etc/sonic/checkpoints"


def _labels(listing: str) -> list[str]:
    return re.findall(r"^(\S+)\.cp\.json$", listing, re.M)


def checkpoints(evidence: Evidence) -> list[str]:
    """The folder comes with the first checkpoint."""
    return [] if "No such file" in evidence.run([CHECKPOINTS]).stdout else _labels(evidence.stdout([CHECKPOINTS]))


class Writes(Transaction):
    def obstacle(self) -> str | None:
        """SONiC stages nothing."""
        return None

    def start(self, commands: Sequence[str], timer_s: int) -> None:
        must(self.session, f"sudo -n config checkpoint {self.label}")
        for command in commands:
            must(self.session, command)

    def confirm(self) -> None:
        if self.label in _labels(self.session.run(CHECKPOINTS).stdout):
            must(self.session, f"sudo -n config delete-checkpoint {self.label}")

    def abort(self) -> None:
        """The reverse writes follow, from the journal. `config rollback` is a patch: it shuts ports, or is refused."""

    def save(self) -> None:
        must(self.session, "sudo -n config save -y")
