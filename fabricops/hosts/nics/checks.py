"""Each declared NIC is there, is the card that we know, and has a link of the intended kind and rate."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from fabricops.hosts.nics.locate import INTERFACES, PCI_DEVICES, RDMA_DEVICES, locate, selector
from fabricops.hosts.nics.ports import interface_gbps, parse_physical_state, parse_rate, parse_state, port_guid
from fabricops.hosts.nics.reads import DEVICES_LATER, DRIVER_STATES, OTHER_DRIVER_STATES
from fabricops.hosts.nics.targets import DeclaredNic, NicTarget, each_declared_nic, each_nic
from fabricops.hosts.vendors.table import EFA, is_iwarp, vendor_named, vendor_of
from fabricops.model.check import check
from fabricops.model.evidence import Evidence, Inapplicable, Unreadable
from fabricops.model.finding import Explains, Outcome, expect, failed, passed, skipped, unknown, warned

_BOOT_GRACE_S = 180
_LINK_LAYERS = {"infiniband": "InfiniBand", "roce": "Ethernet", "omni-path": "InfiniBand", "efa": "Unknown"}
_NOT_CHECKED = {
    "omni-path": ("cabling", "fabric manager", "partitions", "switches"),
    "efa": ("cabling", "switches", "link errors", "security groups"),
}


def _just_booted(evidence: Evidence, grace_s: float) -> str | None:
    """Says so when the host has been up for less than `grace_s`."""
    with contextlib.suppress(Unreadable, Inapplicable, ValueError):
        uptime_s = float(evidence.text("/proc/uptime").partition(" ")[0])
        if uptime_s < grace_s:
            return f"the host booted {uptime_s:.0f} s ago"
    return None


def _reloading(evidence: Evidence) -> str | None:
    with contextlib.suppress(Unreadable, Inapplicable):
        states = [*map(evidence.maybe_text, DRIVER_STATES), *(evidence.hint("files", p) for p in OTHER_DRIVER_STATES)]
        if "coming" in states or "going" in states:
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

    Next: look for the card in the kernel's log; power cycle the host; replace the card if it happens again.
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
    driver = evidence.maybe_link(f"{PCI_DEVICES}/{nic.pci}/driver")
    if driver is None:
        return failed(expected, "no driver is bound", "look for its address in the kernel's log; power cycle the host")
    module = vendor_named(driver.rpartition("/")[2]).rdma_driver
    return failed(expected, "no RDMA device", f"load the RDMA driver ({module}), and read the kernel's log")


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
    if vendor_of(target.at) is EFA:
        return skipped("EFA devices have no GUID")
    guid = target.device_text("node_guid")
    if len(guid) != 19 or guid.strip("0123456789abcdef:"):
        raise Unreadable(f"{guid[:60]!r} is not a GUID")
    if guid.strip("0:"):
        return None
    fix = "run `ip link set PF vf N node_guid GUID port_guid GUID` where the card is, and bind the function again"
    symptoms = Explains(("nic.identity", "link.state", "partition.*", "cable.*"), (str(target.subject),))
    return (failed if target.fabric.kind == "infiniband" else warned)("a GUID", guid, fix, explains=symptoms)


@check("link.layer", over=each_nic, vital=True)
def link_layer(target: NicTarget) -> Iterator[Outcome]:
    """A port speaks its fabric's protocol: InfiniBand, RoCE, Omni-Path or EFA.

    Reads: the port's `link_layer` in sysfs, its driver, and whether its device is an iWARP one. Its rate cannot tell:
    Ethernet ports also print InfiniBand's speeds. On Omni-Path and EFA, it lists what is not checked as skipped.

    Why: a card that can do both never comes up in the wrong mode, and a new one comes in the factory's.

    Next: set `LINK_TYPE_P1` under `firmware.settings` in intent, and apply it.
    """
    kind, vendor = target.fabric.kind, vendor_of(target.at)
    symptoms = ("link.*", "nic.identity", "roce.*", "address.*", "route.*", "partition.*", "cable.*")
    explains = Explains(symptoms, (str(target.subject),))
    if (kind in _NOT_CHECKED or vendor is EFA) and target.at.driver and vendor.fabric != kind:
        fix = f"put it on a fabric of `kind: {vendor.fabric}`" if vendor.fabric else "correct its `fabric` in intent"
        yield failed(f"a NIC for {kind}", f"one of {target.at.driver}", fix, explains=explains)
    elif kind == "roce" and is_iwarp(target.at):
        command = f"devlink dev param set pci/{target.at.pci} name enable_roce value true cmode runtime"
        fix = f"on Intel's cards, run `{command}`, after setting enable_iwarp to false in the same way"
        yield failed("RoCE", "iWARP", fix, explains=explains)
    else:
        yield _layer(target, explains)
        yield from (skipped(f"on {kind}, only hosts are checked", item=name) for name in _NOT_CHECKED.get(kind, ()))


def _layer(target: NicTarget, explains: Explains) -> Outcome:
    wanted, layer = _LINK_LAYERS[target.fabric.kind], target.port_text("link_layer")
    if layer == wanted:
        return passed(layer, expected=wanted)
    if layer not in ("InfiniBand", "Ethernet"):
        raise Unreadable(f"{layer[:60]!r} is not a link layer")
    fix = f"set LINK_TYPE_P{target.nic.port} to {'ETH' if wanted == 'Ethernet' else 'IB'}, and reset the drained card"
    return failed(wanted, layer, fix, explains=explains)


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

    Reads: the port's `rate` in sysfs. A port that is down shows a stale rate, which is not judged. On RoCE the
    interface's `speed` counts, since mlx5 gives 40 Gb/s for a link mode that the kernel does not know. For a bond's
    RDMA device it is the speed of the declared member, or of the bond.

    Why: a link that trained a generation lower, or on fewer lanes, halves every collective and logs no error.

    Next: reseat the cable, check its rating, and check the speeds that both ends allow.
    """
    wanted = target.site.rate_gbps(target.node.name, target.nic)
    if wanted is None or _state(target) == "DOWN":
        return None
    text = target.port_text("rate")
    gbps = parse_rate(text).gbps
    if target.fabric.kind == "roce" and (own := interface_gbps(target.at)):
        gbps, text = own, f"{target.at.netdev}/speed is {own * 1000:.0f}"
    if _is_bond_member(target) or (target.at.bonded and gbps != wanted):
        name = "speed" if _is_bond_member(target) else "master/speed"
        speed = _interface_text(target, name)
        if not speed.isdecimal():
            raise Unreadable(f"{speed[:60]!r} is not the speed of an interface")
        gbps, text = int(speed) / 1000, f"{target.at.netdev}/{name} is {speed}"
    fix = f"reseat {_its_cable(target)}, check its rating, and check the speeds that both ends allow"
    return expect(f"{wanted:g} Gb/s", f"{gbps:g} Gb/s", fix, evidence=text)
