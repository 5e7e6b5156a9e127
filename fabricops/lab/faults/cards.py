"""Cards that have other firmware, and cards that were replaced."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from fabricops.lab.choices import edit_port
from fabricops.lab.drills.blame import Row
from fabricops.lab.handle import LIGHT, Lab
from fabricops.lab.injection import NIC, fault, nics
from fabricops.lab.machine.state import State
from fabricops.lab.wiring import device_of
from fabricops.model.scope import DRIFT

_TO_ANOTHER_GUID = 1 << 32


@contextmanager
def _edit_card(lab: Lab, target: str) -> Iterator[State]:
    with edit_port(lab, target) as (state, port):
        yield state["cards"][port["card"]]


def _older(card: State) -> str:
    return f"{card['firmware']['running'].partition('.')[0]}.28.1002"


def _put_older_firmware_on(card: State) -> None:
    card["firmware"] = dict.fromkeys(("flashed", "running"), _older(card))


@fault("firmware-outlier", NIC)
def firmware_outlier(lab: Lab, target: str) -> None:
    """A card has another vendor's PSID, and older firmware."""
    with _edit_card(lab, target) as card:
        card["psid"] = "DEL0000000013"
        _put_older_firmware_on(card)


@fault("firmware-old", NIC)
def firmware_old(lab: Lab, target: str) -> None:
    """A card has older firmware, on its flash and running."""
    with _edit_card(lab, target) as card:
        _put_older_firmware_on(card)


@fault("firmware-change-pending", NIC)
def firmware_change_pending(lab: Lab, target: str) -> None:
    """A card has its firmware on its flash, and runs older firmware until it loses power."""
    with _edit_card(lab, target) as card:
        card["firmware"]["running"] = _older(card)
        card["needs_power_cycle"] = True


@fault("hca-swapped", NIC)
def hca_swapped(lab: Lab, target: str) -> None:
    """A card is replaced by a used one, with other GUIDs and MACs, older firmware and old errors."""
    with edit_port(lab, target) as (state, named):
        _put_older_firmware_on(state["cards"][named["card"]])
        for port in state["ports"].values():
            if port["card"] == named["card"]:
                _give_other_addresses(port)
        named["counters"].update(symbol_error=9000, link_downed=40)  # a host that boots clears them
    _restart(lab, target)


@hca_swapped.healer
def _restart(lab: Lab, target: str) -> None:
    """A host that runs gets its new card at a boot."""
    host = device_of(target)
    if host in lab.booted and host not in lab.load("damage")["dead"]:
        lab.sync()
        lab.reboot(host)


def _give_other_addresses(port: State) -> None:
    port["guid"] += _TO_ANOTHER_GUID
    port["node_guid"] += _TO_ANOTHER_GUID
    mac = bytearray.fromhex(port["mac"].replace(":", ""))
    if port["link_layer"] == "Ethernet":
        mac[2] += 1
    else:
        mac[-8:] = port["guid"].to_bytes(8, "big")
    port["mac"] = mac.hex(":")


def _infiniband_nics(lab: Lab) -> list[str]:
    return nics(lab, ["infiniband"])


ROWS = (
    Row("firmware-outlier", "firmware.version"),
    Row("firmware-change-pending", "firmware.version", purpose=DRIFT),
    Row("hca-swapped", "nic.identity", site="infiniband", level=LIGHT, targets=_infiniband_nics),
)
