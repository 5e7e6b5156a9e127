"""Each card runs its intended firmware, with its intended settings."""

from __future__ import annotations

import pytest
from testinfra.host import Host

from fabricops.hosts.firmware.cards import card_settings
from fabricops.hosts.firmware.parse import means, parse_settings, parse_version
from fabricops.hosts.nics.locate import Location
from fabricops.model.evidence import Evidence, Unreadable
from fabricops.model.sections.nodes import Nic, Node
from fabricops.model.site import Site
from fabricops.verify.verdicts import confirm

pytestmark = pytest.mark.area("firmware")
_FIX = "run `fabricops apply --only firmware --allow disruptive`"


@pytest.mark.check("firmware.version")
@pytest.mark.applies.with_args(lambda site, node: node.type.firmware and node.type.firmware.boards)
def test_version(host_files: Evidence, nic_location: Location, node: Node) -> None:
    assert node.type.firmware
    boards = node.type.firmware.boards
    psid, running = (host_files.text(f"{nic_location.folder}/{name}").strip() for name in ("board_id", "fw_ver"))
    if psid not in boards:
        confirm(f"PSID {' or '.join(boards)}", f"PSID {psid}", "add the board to intent, or replace the card")
    board = boards[psid]
    if parse_version(running) not in map(parse_version, (board.version, *board.also_accept)):
        confirm(board.version, running, _FIX)


@pytest.mark.check("firmware.settings")
@pytest.mark.applies.with_args(lambda site, node: node.type.firmware and node.type.firmware.settings)
def test_settings(host: Host, nic_location: Location, site: Site, node: Node, nic: Nic) -> None:
    wanted = card_settings(site, node.type, nic)
    if not wanted or nic_location.pci is None:
        pytest.skip("no setting applies to this NIC")
    tool = 'PATH="$PATH:/usr/local/sbin"; "$(command -v mstconfig || echo mlxconfig)"'
    result = host.run(f"{tool} -d %s -e query", nic_location.pci)
    if result.rc:
        raise Unreadable(f"mstconfig exited with {result.rc}: {(result.stderr or result.stdout).strip()[-200:]}")
    rows = parse_settings(result.stdout)
    for name, value in wanted.items():
        for printed in (rows[name].current, rows[name].next_boot) if name in rows else ("not offered",):
            confirm(f"{name}={value}", f"{name}={value if means(printed, value) else printed}", _FIX)
