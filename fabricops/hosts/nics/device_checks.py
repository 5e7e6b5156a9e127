"""What the kernel makes of the NICs: verbs devices, virtual functions, bonds, and the driver's origin."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fabricops.hosts.nics.locate import INTERFACES, PCI_DEVICES
from fabricops.hosts.nics.reads import DEVICE_NODES, DRIVER_TAINT, VENDOR_STACK
from fabricops.hosts.nics.targets import NicTarget, each_nic, nics_by_node
from fabricops.hosts.releases import require_read
from fabricops.hosts.vendors.table import OMNI_PATH, vendor_of
from fabricops.model.check import check
from fabricops.model.evidence import Unreadable
from fabricops.model.facts import NodeTarget, each_node
from fabricops.model.finding import Explains, Outcome, expect, failed, passed, warned


@check("host.verbs", over=each_node, vital=True)
def host_verbs(host: NodeTarget) -> Outcome | None:
    """Programs can open every declared NIC.

    Reads: each card's `infiniband_verbs` folder in sysfs, and /dev/infiniband.

    Why: without ib_uverbs the ports look perfect, and NCCL falls back to TCP.

    Next: run `modprobe ib_uverbs`, and install rdma-core, which loads it at every boot.
    """
    evidence = host.evidence
    cards = [target for target in host.facts.memo(nics_by_node)[host.node.name] if target.at.pci]
    closed = []
    for target in cards:
        names = evidence.maybe_listing(f"{target.at.folder}/device/infiniband_verbs") or ()
        if not any(evidence.maybe_link(f"/dev/infiniband/{name}") for name in names):
            closed.append(target.nic.name)
    if not closed:
        return passed() if cards else None
    evidence.require_live("/dev/infiniband")
    fix = "run `modprobe ib_uverbs`, and install rdma-core, which loads it at every boot"
    symptoms = Explains(("job.verbs", "host.devices", "driver.modules module ib_uverbs"), (host.node.name,))
    return failed("a device in /dev/infiniband for each NIC", f"none for {', '.join(closed)}", fix, explains=symptoms)


@check("host.devices", over=each_node)
def host_devices(host: NodeTarget) -> Outcome | None:
    """The device nodes that each kind of NIC needs beside its verbs device are there.

    Reads: /dev/infiniband, for `rdma_cm` and an InfiniBand port's `umad`, which only warn; and /dev, for an Omni-Path
    card's `hfi1_N`. EFA needs no other.

    Why: without rdma_cm, storage clients and some MPI libraries cannot connect; without umad, neither SHARP nor the
    diagnostic tools work; and without hfi1_N, no program can use Omni-Path's own libraries.

    Next: load rdma_ucm or ib_umad, and install rdma-core, which loads them at every boot.
    """
    evidence, nics = host.evidence, host.facts.memo(nics_by_node)[host.node.name]
    cards = [target for target in nics if target.fabric.kind != "efa" and target.at.pci]
    if not cards:
        return None
    require_read(evidence, "listings", DEVICE_NODES)
    nodes = evidence.maybe_listing(DEVICE_NODES) or []
    missing = {} if "rdma_cm" in nodes else {"rdma_cm": "rdma_ucm"}
    for target in (target for target in cards if target.fabric.kind == "infiniband" and not _is_omni_path(target)):
        own = evidence.maybe_listing(f"{target.at.folder}/device/infiniband_mad") or ()
        if not any(name in nodes for name in own if name.startswith("umad")):
            missing[f"the umad of {target.nic.name}"] = "ib_umad"
    adapters = {target.at.device for target in cards if _is_omni_path(target)}
    if adapters and (found := sum(name.startswith("hfi1_") for name in evidence.listing("/dev"))) < len(adapters):
        evidence.require_live("/dev")
        return failed(f"{len(adapters)} of /dev/hfi1_N", str(found), "load hfi1 again, and read the kernel's log")
    if not missing:
        return passed()
    evidence.require_live(DEVICE_NODES)
    fix = f"run `modprobe -a {' '.join(dict.fromkeys(missing.values()))}`, and install rdma-core, which does so at boot"
    return warned("every device node", f"{DEVICE_NODES} lacks {', '.join(missing)}", fix)


def _is_omni_path(target: NicTarget) -> bool:
    return vendor_of(target.at) is OMNI_PATH


@check("host.kernel-modules", over=each_node)
def host_kernel_modules(host: NodeTarget) -> Outcome | None:
    """Where NVIDIA's RDMA stack is installed, the kernel runs that stack's modules.

    Reads: whether `ofed_info` is installed, and whether the loaded mlx5_core was built outside the kernel's tree. A
    node type that names its `driver` is left to the comparison of drivers.

    Why: a kernel that was upgraded without them boots with its own modules, under the vendor's libraries.

    Next: build the modules for this kernel (`dkms autoinstall`), or boot the earlier kernel; then pin it.
    """
    if host.node.type.driver or not host.evidence.maybe_link(VENDOR_STACK):
        return None
    taint = host.evidence.maybe_text(DRIVER_TAINT)
    if taint is None:  # no mlx5_core, which `nic.present` reports if it matters
        return None
    fix = "build the modules for this kernel (`dkms autoinstall`), or boot the earlier kernel; then pin it"
    return expect("the vendor's mlx5_core", f"the {'vendor' if 'O' in taint else 'kernel'}'s mlx5_core", fix)


@check("nic.vfs", over=each_nic)
def nic_vfs(target: NicTarget) -> Outcome | None:
    """A NIC has as many virtual functions as intent's `vfs`. Their ports are idle until assigned, and are not judged.

    Reads: the card's `sriov_numvfs` in sysfs.

    Why: the kernel forgets them at every reboot, and guests or pods then find no device.

    Next: write the number to `sriov_numvfs` at every boot; the firmware needs SRIOV_EN and NUM_OF_VFS.
    """
    if target.nic.vfs is None:
        return None
    path = f"{PCI_DEVICES}/{target.at.pci}/sriov_numvfs"
    if target.evidence.maybe_text(path) is None:
        target.evidence.require_live(path)
        return expect(target.nic.vfs, 0, "turn SR-IOV on in the card's firmware (SRIOV_EN, NUM_OF_VFS) and in the BIOS")
    return expect(target.nic.vfs, target.evidence.integer(path), f"write {target.nic.vfs} to {path} at every boot")


@check("host.bond", over=each_node)
def host_bond(host: NodeTarget) -> Iterator[Outcome]:
    """Every bond in intent exists, and uses each of its members that has a link.

    Reads: `bonding/slaves` of the bond, and `bonding_slave/mii_status` of its members, in sysfs; under LACP, also
    the aggregator of the bond and of each member.

    Why: a bond that has lost a member stays up, at half its bandwidth. So does one whose member the switch has not
    taken into the port channel.

    Next: correct the bond in the host's network configuration, and the port channel on the switch.
    """
    nics = {target.nic.name: target for target in host.facts.memo(nics_by_node)[host.node.name]}
    fix = "correct the bond in the host's network configuration, and the port channel on the switch"
    for bond, names in host.node.type.bonds.items():
        members = [nics[name] for name in names if name in nics]
        if not members:
            continue
        path, expected = f"{INTERFACES}/{bond}/bonding/slaves", f"a bond of {', '.join(names)}"
        enslaved = host.evidence.maybe_text(path)
        if enslaved is None:
            host.evidence.require_live(path)
            yield failed(expected, "no such bond", fix, item=bond)
        elif unused := [target.nic.name for target in members if not _is_in_use(target, enslaved.split())]:
            yield failed(expected, f"does not use {', '.join(unused)}", fix, item=bond, evidence=f"has {enslaved}")
        elif apart := _in_other_aggregators(host, bond, members):
            observed = f"{', '.join(apart)} has a link, and is not in the bond's LACP aggregator"
            yield failed(expected, observed, "put its switch port into the port channel, with LACP active", item=bond)
        else:
            yield passed(expected, item=bond)


def _in_other_aggregators(host: NodeTarget, bond: str, members: list[NicTarget]) -> list[str]:
    """LACP sends through one aggregator, and gives a member that has another partner, or none, one of its own."""
    evidence = host.evidence
    mode = evidence.hint("files", f"{INTERFACES}/{bond}/bonding/mode")
    if mode is not None and not re.fullmatch(r"[a-z0-9.-]+ [0-6]", mode):
        raise Unreadable(f"{mode[:60]!r} is not a bond's mode")
    active = evidence.hint("files", f"{INTERFACES}/{bond}/bonding/ad_aggregator") if mode == "802.3ad 4" else None
    if not active:
        return []
    linked = [each for each in members if evidence.text(f"{INTERFACES}/{each.at.netdev}/operstate") == "up"]
    own = {each.nic.name: f"{INTERFACES}/{each.at.netdev}/bonding_slave/ad_aggregator_id" for each in linked}
    used = evidence.integer(f"{INTERFACES}/{bond}/bonding/ad_aggregator")
    return [name for name, path in own.items() if evidence.integer(path) != used]


def _is_in_use(member: NicTarget, enslaved: list[str]) -> bool:
    """A member without a link counts as used: `link.state` has that finding."""
    if member.at.netdev not in enslaved:
        return False
    folder = f"{INTERFACES}/{member.at.netdev}"
    text = member.evidence.text
    return text(f"{folder}/operstate") != "up" or text(f"{folder}/bonding_slave/mii_status") == "up"
