"""What a card keeps on its flash.

cards[slot]   config: by name, `default`, `current` and `next`, as numbers; `names` of each setting's values;
              burns: the versions burned so far; needs_power_cycle: neither a reboot nor a reset activates anything
lockdown      Secure Boot keeps tools from opening the cards
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fabricops.lab.machine.state import State
from fabricops.lab.machine.tree import Tree

if TYPE_CHECKING:
    from fabricops.model.sections.nodes import Node
    from fabricops.model.site import Site

ORDER = 20
_BOOL = {"False": 0, "True": 1}
_LINK = {"IB": 1, "ETH": 2}
# Each setting's default, and the names of its values.
SETTINGS: dict[str, tuple[int, dict[str, int]]] = {
    "SRIOV_EN": (0, _BOOL),
    "NUM_OF_VFS": (0, {}),
    "ATS_ENABLED": (0, _BOOL),
    "ADVANCED_PCI_SETTINGS": (0, _BOOL),
    "PCI_WR_ORDERING": (0, {"per_mkey": 0, "force_relax": 1}),
    **{
        f"{name}_P{port}": setting
        for port in (1, 2)
        for name, setting in {
            "LINK_TYPE": (1, _LINK),
            "KEEP_IB_LINK_UP": (0, _BOOL),
            "LLDP_NB_DCBX": (0, _BOOL),
            "ROCE_CC_PRIO_MASK": (255, {}),
            "CNP_DSCP": (48, {}),
            "CNP_802P_PRIO": (6, {}),
        }.items()
    },
}


def number_of(setting: State, value: str) -> int | None:
    """A value that was given by name or by number; None when the setting has no such value."""
    names: dict[str, int] = {name.lower(): number for name, number in setting["names"].items()}
    try:
        number = int(value, 16 if value.lower().startswith("0x") else 10)
    except ValueError:
        return names.get(value.lower())
    return number if not names or number in names.values() else None


def equip(state: State, site: Site, node: Node) -> None:
    intended = node.type.firmware.settings if node.type.firmware else {}
    for slot, card in state["cards"].items():
        card.update(burns=[], needs_power_cycle=False)
        config = card["config"] = {name: _setting(*setting) for name, setting in SETTINGS.items()}
        for name, value in intended.items():
            setting = config.setdefault(name, _setting(0, _names_with(value)))
            if not state["factory"] and (number := number_of(setting, value)) is not None:
                setting.update(current=number, next=number)
        for port in state["ports"].values():
            name = f"LINK_TYPE_P{int(port['pci'][-1]) + port['number']}"
            if port["card"] == slot and name in config:
                link = _LINK["ETH" if port["link_layer"] == "Ethernet" else "IB"]
                config[name].update(current=link, next=link)


def _setting(default: int, names: dict[str, int]) -> State:
    return {"default": default, "current": default, "next": default, "names": names}


def _names_with(value: str) -> dict[str, int]:
    """A card also offers whatever other setting intent names."""
    return _BOOL if value.capitalize() in _BOOL else {} if value[0].isdigit() else {"DEVICE_DEFAULT": 0, value: 1}


def activate(card: State) -> None:
    if not card.get("needs_power_cycle"):
        card["firmware"]["running"] = card["firmware"]["flashed"]
        for setting in card.get("config", {}).values():
            setting["current"] = setting["next"]


def boot(state: State) -> None:
    for card in state["cards"].values():
        activate(card)


def write(state: State, tree: Tree) -> None:
    modes = "none [integrity] confidentiality" if state.get("lockdown") else "[none] integrity confidentiality"
    tree.file("/sys/kernel/security/lockdown", modes)
