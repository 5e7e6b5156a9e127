"""The NIC's half of adaptive routing."""

from __future__ import annotations

import re

from fabricops.hosts.firmware.reads import MLXCONFIG
from fabricops.hosts.nics.targets import NicTarget, each_roce_nic
from fabricops.hosts.rails.adaptive_reads import SETTING, is_adaptive, setting_query
from fabricops.model.check import check
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.finding import Outcome, failed, passed
from fabricops.model.scope import DRIFT


@check("nic.adaptive-routing", over=each_roce_nic, purposes=(DRIFT,))
def nic_adaptive_routing(target: NicTarget) -> Outcome | None:
    """On a fabric with `load_balancing: adaptive`, each NVIDIA card has adaptive routing on, now and after a reboot.

    Reads: `ROCE_ADAPTIVE_ROUTING_EN`, with `mstconfig` or `mlxconfig`. Other vendors' cards are skipped.

    Why: a switch sprays only the packets that their NIC marks as eligible. The rest are hashed as before.

    Next: add `ROCE_ADAPTIVE_ROUTING_EN: true` to the node type's `firmware.settings`, and run `fabricops apply`.
    """
    if not is_adaptive(target.fabric):
        return None
    if SETTING not in target.evidence.record.get("notes", {}):
        raise Inapplicable("this snapshot holds nothing of adaptive routing")
    if target.at.pci is None or target.at.driver not in (None, "mlx5_core"):
        raise Inapplicable("only NVIDIA's setting is known")
    commands = (setting_query(program, target.at.pci) for program in MLXCONFIG)
    command = next((each for each in commands if target.evidence.maybe_run(each)), None)
    if command is None:
        raise Unreadable(f"neither {' nor '.join(MLXCONFIG)} is installed")
    row = re.search(rf"{SETTING}\s+\w+\(\d\)\s+\w+\((\d)\)\s+\w+\((\d)\)", target.evidence.stdout(command))
    if row is None:
        raise Unreadable(f"`{command[0]}` did not show {SETTING}")
    if row[1] == row[2] == "1":
        return passed("on")
    fix = f"add `{SETTING}: true` to the node type's `firmware.settings`, and run `fabricops apply --only firmware`"
    observed = {"01": "on only after a reboot", "10": "off after a reboot", "00": "off"}[row[1] + row[2]]
    return failed(f"{SETTING} on", observed, "reboot the node" if row[2] == "1" else fix)
