"""Each declared NIC is there, is the card that we know, and has a link of the intended kind and rate."""

from __future__ import annotations

import contextlib

from fabricops.hosts.nics.locate import INTERFACES, PCI_DEVICES, RDMA_DEVICES, locate, selector
from fabricops.hosts.nics.ports import parse_physical_state, parse_rate, parse_state, port_guid
from fabricops.hosts.nics.reads import DEVICES_LATER, DRIVER_STATES
from fabricops.hosts.nics.targets import DeclaredNic, NicTarget, each_declared_nic, each_nic
from fabricops.model.check import check
from fabricops.model.evidence import Evidence, Inapplicable, Unreadable
from fabricops.model.finding import Explains, Outcome, expect, failed, passed, unknown, warned

_BOOT_GRACE_S = 180
_LINK_LAYERS = {"infiniband": "InfiniBand", "roce": "Ethernet"}


def _just_booted(evidence: Evidence, grace_s: float) -> str | None:
    """Says so when the host has been up for less than `grace_s`."""
    with contextlib.suppress(Unreadable, Inapplicable, ValueError):
        uptime_s = float(evidence.text("/proc/uptime").partition(" ")[0])
        if uptime_s < grace_s:
            return f"the host booted {uptime_s:.0f} s ago"
    return None


def _reloading(evidence: Evidence) -> str | None:
    with contextlib.suppress(Unreadable, Inapplicable):
        if any(evidence.maybe_text(path) in ("coming", "going") for path in DRIVER_STATES):
            return "the driver is being reloaded"
        if evidence.note(DEVICES_LATER) != (evidence.maybe_listing(RDMA_DEVICES) or []):
            return "devices came or went while the host was read"
    return None


@check("nic.present", over=each_declared_nic, vital=True)
def nic_present(target: DeclaredNic, *, boot_grace_s: float = _BOOT_GRACE_S) -> Outcome:
    """Every NIC in intent has an RDMA device on its host.

    Reads: /sys/class/infiniband and /sys/bus/pci/devices. A device that is missing while its driver reloads, or within
    `boot_grace_s` of a boot, is unknown.

    Why: a card whose firmware crashed, or that left the bus, shows no error anywhere; it is simply not listed.

    Next: look for mlx5_core in the kernel's log; power cycle the host; replace the card if it happens again.
    """
    nic, evidence = target.nic, target.evidence
    at = locate(evidence, selector(nic))
    if at is not None:
        return passed(at.device)
    if passing := _reloading(evidence) or _just_booted(evidence, boot_grace_s):
        return unknown(f"it is missing, but {passing}", fix="check again in a minute")
    if not nic.pci:
        devices = ", ".join(evidence.maybe_listing(RDMA_DEVICES) or ["none"])
        wanted = nic.device or (
            f"with the interface {nic.interface}" if nic.interface else " or ".join(nic.description)
        )
        fix = "power cycle the host; if the card was only renamed, choose it by `pci` in intent"
        return failed(f"RDMA device {wanted}", "missing", fix, evidence=f"the host's RDMA devices: {devices}")
    expected = f"RDMA device at {nic.pci}"
    if evidence.maybe_link(f"{PCI_DEVICES}/{nic.pci}") is None:
        return failed(expected, "not on the PCI bus", "power cycle the host; reseat or replace the card if it recurs")
    if evidence.maybe_link(f"{PCI_DEVICES}/{nic.pci}/driver") is None:
        return failed(expected, "no driver is bound", "look for mlx5_core in the kernel's log; power cycle the host")
    return failed(expected, "no RDMA device", "load the RDMA driver (mlx5_ib), and read the kernel's log")


@check("nic.identity", over=each_nic)
def nic_identity(target: NicTarget) -> Outcome | None:
    """An InfiniBand port has the GUID that intent/identities.yml records.

    Reads: the port's first GID in sysfs.

    Why: partitions list GUIDs, so a swapped card is in none of them until its identity is recorded.

    Next: if the card was replaced, run `fabricops import --identities --nodes NODE`, then `plan` and `apply`.
    """
    known = target.site.identities.get(str(target.subject))
    if known is None or target.fabric.kind != "infiniband":
        return None
    record = f"`fabricops import --identities --nodes {target.node.name}`"
    fix = f"if the card was replaced, run {record}, then `apply`, which renews the partitions and the node's checker"
    return expect(f"{known:#018x}", f"{port_guid(target.evidence, target.at.port_folder):#018x}", fix)


@check("nic.guid", over=each_nic)
def nic_guid(target: NicTarget) -> Outcome | None:
    """A declared NIC has a GUID. On Ethernet, where only RDMA CM needs one, lacking it warns.

    Reads: the device's `node_guid` in sysfs.

    Why: a virtual function is created with a GUID of zeros, and cannot connect until it is given one.

    Next: on the hypervisor, `ip link set PF vf N node_guid GUID port_guid GUID`; then bind the function again.
    """
    guid = target.device_text("node_guid")
    if len(guid) != 19 or guid.strip("0123456789abcdef:"):
        raise Unreadable(f"{guid[:60]!r} is not a GUID")
    if guid.strip("0:"):
        return None
    fix = "run `ip link set PF vf N node_guid GUID port_guid GUID` where the card is, and bind the function again"
    symptoms = Explains(("nic.identity", "link.state", "partition.*", "cable.*"), (str(target.subject),))
    return (failed if target.fabric.kind == "infiniband" else warned)("a GUID", guid, fix, explains=symptoms)


@check("link.layer", over=each_nic, vital=True)
def link_layer(target: NicTarget) -> Outcome:
    """A port speaks its fabric's protocol: InfiniBand or Ethernet.

    Reads: the port's `link_layer` in sysfs. Its rate cannot tell: Ethernet ports also print InfiniBand's speeds.

    Why: a card that can do both never comes up in the wrong mode, and a new one comes in the factory's.

    Next: set `LINK_TYPE_P1` under `firmware.settings` in intent, and apply it.
    """
    wanted, layer = _LINK_LAYERS[target.fabric.kind], target.port_text("link_layer")
    if layer == wanted:
        return passed(layer, expected=wanted)
    if layer not in _LINK_LAYERS.values():
        raise Unreadable(f"{layer[:60]!r} is not a link layer")
    fix = f"set LINK_TYPE_P{target.nic.port} to {'ETH' if wanted == 'Ethernet' else 'IB'}, and reset the drained card"
    symptoms = ("link.*", "nic.identity", "roce.*", "address.*", "route.*", "partition.*", "cable.*")
    return failed(wanted, layer, fix, explains=Explains(symptoms, (str(target.subject),)))


def _is_bond_member(target: NicTarget) -> bool:
    """Its RDMA device is the bond's, whose state and rate say nothing of this one link."""
    return target.at.bonded and any(target.nic.name in members for members in target.node.type.bonds.values())


def _interface_text(target: NicTarget, name: str) -> str:
    if target.at.netdev is None:
        target.evidence.require_live("the bond member's interface")
        raise Unreadable(f"{target.at.device} has no network interface")
    return target.evidence.text(f"{INTERFACES}/{target.at.netdev}/{name}").strip()


def _state(target: NicTarget) -> str:
    state = parse_state(target.port_text("state"))
    return "DOWN" if _is_bond_member(target) and _interface_text(target, "operstate") == "down" else state


@check("link.state", over=each_nic, vital=True)
def link_state(target: NicTarget, *, boot_grace_s: float = _BOOT_GRACE_S) -> Outcome:
    """Every declared port is active.

    Reads: the port's `state` and `phys_state` in sysfs. Within `boot_grace_s` of a boot a port may still be training,
    and is unknown: its node takes no job, and is not drained.

    Why: a job hangs at its start, or runs on fewer rails.

    Next: reseat or replace the cable and enable the far port. A port in INIT has a link, and no subnet manager.
    """
    state = _state(target)
    if state == "ACTIVE":
        return passed(state, expected=state)
    physical = None
    with contextlib.suppress(Unreadable, Inapplicable):
        physical = parse_physical_state(target.port_text("phys_state"))
    if young := _just_booted(target.evidence, boot_grace_s):
        return unknown(f"the port is {state}, but {young} and it may still be training", fix="check again in a minute")
    if state in ("INIT", "ARMED"):
        return failed("ACTIVE", state, "the cable is good, but no subnet manager has set the port up: start one")
    fix = f"reseat or replace {_its_cable(target)}, and check that the far port is enabled"
    if physical == "LinkUp" and target.fabric.kind == "infiniband" and _is_virtual(target):
        fix = "this virtual function has a link: run a subnet manager that supports virtualization, and turn that on"
    return failed("ACTIVE", state, fix, evidence=physical and f"physical state {physical}")


def _is_virtual(target: NicTarget) -> bool:
    with contextlib.suppress(Unreadable, Inapplicable):
        return target.node.type.platform == "vm" or bool(
            target.evidence.maybe_link(f"{target.at.folder}/device/physfn")
        )
    return False


def _its_cable(target: NicTarget) -> str:
    cable = target.fabric.cable_at.get(target.end)
    return f"the cable to {cable.b}" if cable else "the cable"


@check("link.rate", over=each_nic)
def link_rate(target: NicTarget) -> Outcome | None:
    """A port that has a link runs at the intended rate, and so at its full width.

    Reads: the port's `rate` in sysfs. A port that is down shows a stale rate, which is not judged. A bond's RDMA
    device shows one member's rate, so the speed of the bond or of the declared member is read instead.

    Why: a link that trained a generation lower, or on fewer lanes, halves every collective and logs no error.

    Next: reseat the cable, check its rating, and check the speeds that both ends allow.
    """
    wanted = target.site.rate_gbps(target.node.name, target.nic)
    if wanted is None or _state(target) == "DOWN":
        return None
    text = target.port_text("rate")
    gbps = parse_rate(text).gbps
    if _is_bond_member(target) or (target.at.bonded and gbps != wanted):
        name = "speed" if _is_bond_member(target) else "master/speed"
        speed = _interface_text(target, name)
        if not speed.isdecimal():
            raise Unreadable(f"{speed[:60]!r} is not the speed of an interface")
        gbps, text = int(speed) / 1000, f"{target.at.netdev}/{name} is {speed}"
    fix = f"reseat {_its_cable(target)}, check its rating, and check the speeds that both ends allow"
    return expect(f"{wanted:g} Gb/s", f"{gbps:g} Gb/s", fix, evidence=text)
