"""The variables of the firmware role."""

from __future__ import annotations

from typing import Any

from fabricops.hosts.firmware.cards import card_settings
from fabricops.hosts.nics.locate import chosen_by
from fabricops.model.sections.host_config import Board
from fabricops.model.sections.nodes import NodeType
from fabricops.model.site import Site


def board_variables(board: Board) -> dict[str, Any]:
    return {key: getattr(board, key) for key in ("version", "image", "sha256", "allow_downgrade")}


def firmware_variables(site: Site, kind: NodeType) -> dict[str, Any]:
    firmware = kind.firmware
    boards = {psid: board_variables(b) for psid, b in firmware.boards.items() if b.image} if firmware else {}
    if firmware is None or not firmware.managed or not (boards or firmware.settings):
        return {"firmware_install_tools": False}
    cards = [{**chosen_by(nic), "settings": card_settings(site, kind, nic)} for nic in kind.nics.values()]
    return {"firmware_cards": cards, "firmware_boards": boards}
