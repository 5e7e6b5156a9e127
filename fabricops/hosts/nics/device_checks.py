"""What the kernel makes of the NICs: verbs devices, virtual functions, bonds, and the driver's origin."""

from __future__ import annotations

from collections.abc import Iterator

from fabricops.hosts.nics.locate import INTERFACES, PCI_DEVICES
from fabricops.hosts.nics.reads import DRIVER_TAINT, VENDOR_STACK
from fabricops.hosts.nics.targets import NicTarget, each_nic, nics_by_node
from fabricops.model.check import check
from fabricops.model.facts import NodeTarget, each_node
from fabricops.model.finding import Explains, Outcome, expect, failed, passed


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
    symptoms = Explains(("job.verbs", "driver.modules module ib_uverbs"), (host.node.name,))
    return failed("a device in /dev/infiniband for each NIC", f"none for {', '.join(closed)}", fix, explains=symptoms)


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

    Reads: `bonding/slaves` of the bond, and `bonding_slave/mii_status` of its members, in sysfs.

    Why: a bond that has lost a member stays up, at half its bandwidth.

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
        else:
            yield passed(expected, item=bond)


def _is_in_use(member: NicTarget, enslaved: list[str]) -> bool:
    """A member without a link counts as used: `link.state` has that finding."""
    if member.at.netdev not in enslaved:
        return False
    folder = f"{INTERFACES}/{member.at.netdev}"
    text = member.evidence.text
    return text(f"{folder}/operstate") != "up" or text(f"{folder}/bonding_slave/mii_status") == "up"
