"""NIC firmware and its settings. Nothing is undone: a burn that fails leaves the card its earlier image."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any

from fabricops.deploy.area import Area, Batch, DevicesFailed, device_of, expect_made, key_of
from fabricops.deploy.storage import expect_mounts, note_mounts
from fabricops.hosts.firmware.cards import each_card
from fabricops.hosts.firmware.checks import POWER_CYCLE, TOOLS, VERSION, psid_of
from fabricops.hosts.firmware.variables import board_variables
from fabricops.hosts.nics.targets import NicTarget
from fabricops.model.change import Change, Impact
from fabricops.model.errors import FabricopsError
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.finding import Subject
from fabricops.model.sections.host_config import Board


class FirmwareArea(Area):
    name = "firmware"
    order = 20
    settle_s = 15
    may_reboot = True

    def precheck(self, everything: Batch) -> None:
        for board in {board for _, _, board in _burns(everything)}:
            _check_image(board)

    def apply(self, batch: Batch) -> None:
        variables = {host: _variables(batch, host) for host in batch.devices}
        for change, psid, board in _burns(batch):
            variables[device_of(change)]["firmware_boards"][psid] = board_variables(board)
        note_mounts(batch)
        results = batch.run_role("firmware", variables)
        for host, result in results.items():
            if result.get("firmware_no_reset"):
                batch.say(f"{host} is rebooted, not reset: {result['firmware_no_reset']}")
        waiting = [host for host, result in results.items() if result.get("firmware_reboot_required")]
        if hosts := [host for host in waiting if _may_disrupt(batch, host)]:
            batch.reboot(hosts)

    def read_back(self, batch: Batch) -> None:
        facts, plan = batch.read_again()
        ours = set(map(key_of, batch.changes))
        stuck = [held.change for held in plan.withheld if held.reason == POWER_CYCLE and key_of(held.change) in ours]
        if stuck:
            raise DevicesFailed(
                {device_of(c): f"{c.subject.port}: {c.setting} is still {c.before}; {POWER_CYCLE}" for c in stuck}
            )
        expect_made(batch.changes, plan)
        expect_mounts(batch, facts)


def _may_disrupt(batch: Batch, host: str) -> bool:
    return any(change.impact is Impact.DISRUPTIVE for change in batch.changes_of(host))


def _cards(batch: Batch, host: str) -> Iterator[tuple[NicTarget, dict[str, Change]]]:
    """Each of a host's cards that changes, with its changes by setting."""
    changes = [change for change in batch.changes_of(host) if change.setting != TOOLS]
    cards = batch.facts.memo(_cards_by_subject)
    for subject in dict.fromkeys(change.subject for change in changes):
        if subject not in cards:
            raise DevicesFailed({host: f"the card of {subject.port} cannot be read any more"})
        yield cards[subject], {change.setting: change for change in changes if change.subject == subject}


def _cards_by_subject(facts: Facts) -> dict[Subject, NicTarget]:
    return {card.subject: card for card in facts.memo(each_card)}


def _burns(batch: Batch) -> Iterator[tuple[Change, str, Board]]:
    for host in batch.devices:
        firmware = batch.site.nodes[host].type.firmware
        for card, changes in _cards(batch, host):
            if firmware is None or VERSION not in changes:
                continue
            try:
                psid = psid_of(card)
                board = firmware.boards[psid]
            except (Unreadable, Inapplicable, KeyError):
                raise DevicesFailed({host: f"the card of {card.nic.name} is no longer of a board in intent"}) from None
            if board.image:
                yield changes[VERSION], psid, board


def _variables(batch: Batch, host: str) -> dict[str, Any]:
    """Only what the plan shows is asked of the role."""
    firmware = batch.site.nodes[host].type.firmware
    cards = []
    for card, changes in _cards(batch, host):
        version = changes.pop(VERSION, None)
        settings = {name: change.after for name, change in changes.items()}
        cards.append(
            {"pci": card.at.pci, "burn": bool(version), "version": version and version.after, "settings": settings}
        )
    return {
        "firmware_cards": cards,
        "firmware_boards": {},
        "firmware_install_tools": any(change.setting == TOOLS for change in batch.changes_of(host)),
        "firmware_reset": bool(firmware and firmware.activation == "reset" and _may_disrupt(batch, host)),
        "firmware_reboot": False,
    }


def _check_image(board: Board) -> None:
    try:
        with open(board.image or "", "rb") as stream:
            checksum = hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise FabricopsError(f"cannot read the firmware image {board.image}: {error.strerror}") from None
    if checksum != board.sha256:
        raise FabricopsError(f"{board.image} has the checksum {checksum}, not {board.sha256}; nothing was burned")
