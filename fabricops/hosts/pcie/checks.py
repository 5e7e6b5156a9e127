"""The way between NICs, GPUs and memory: PCIe links, ACS and the IOMMU. A virtual machine shows none of it truly."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from fabricops.hosts.nics.locate import PCI_DEVICES
from fabricops.hosts.nics.targets import NicTarget, each_nic, rails_of
from fabricops.hosts.pcie.reads import ACS_CONTROLS
from fabricops.hosts.pcie.tree import bridges_to_nearest, gpu_chains, links_of, nic_chain
from fabricops.model.check import check
from fabricops.model.evidence import Evidence, Inapplicable, Unreadable
from fabricops.model.facts import Facts, NodeTarget, each_node
from fabricops.model.finding import Outcome, failed, passed, skipped, warned
from fabricops.model.sections.nodes import Node

if TYPE_CHECKING:
    from fabricops.hosts.pcie.tree import Chain

_SPEED = re.compile(r"(2\.5|5|8|16|32|64|128)(?:\.0)? GT/s(?: PCIe)?")
_WIDTHS = ("1", "2", "4", "8", "12", "16", "32")
_REDIRECTS = {0x4: "ReqRedir+", 0x8: "CmpltRedir+"}
_IOMMU_TYPES = ("identity", "DMA", "DMA-FQ", "unmanaged", "blocked")


class Link(NamedTuple):
    speed_gts: float
    width: float

    @property
    def gbps(self) -> float:
        return self.speed_gts * self.width * (8 / 10 if self.speed_gts < 8 else 128 / 130)

    def __str__(self) -> str:
        return f"{self.speed_gts:g} GT/s x{self.width:g}"


@lru_cache(maxsize=64)
def parse_link_quality(quality: str, text: str) -> float:
    """A `speed` such as `16.0 GT/s PCIe`, or a `width`."""
    text = text.strip()
    if quality == "width" and text in _WIDTHS:
        return int(text)
    if quality == "speed" and (match := _SPEED.fullmatch(text)):
        return float(match[1])
    raise Unreadable(f"{text[:60]!r} is not the {quality} of a PCIe link")


def _trained(evidence: Evidence, lower: str, quality: str) -> float:
    return parse_link_quality(quality, evidence.text(f"{PCI_DEVICES}/{lower}/current_link_{quality}"))


def _possible(evidence: Evidence, upper: str | None, lower: str, quality: str) -> float | None:
    """The best that both ends can do."""
    above = evidence.maybe_text(f"{PCI_DEVICES}/{upper}/max_link_{quality}") if upper else None
    return _least(quality, above, evidence.maybe_text(f"{PCI_DEVICES}/{lower}/max_link_{quality}"))


@lru_cache(maxsize=64)
def _least(quality: str, *texts: str | None) -> float | None:
    return min((parse_link_quality(quality, text) for text in texts if text is not None), default=None)


def _require_bare_metal(node: Node) -> None:
    if node.type.platform == "vm":
        raise Inapplicable("a virtual machine shows virtual PCIe devices")


def _gpus(facts: Facts, host: NodeTarget) -> tuple[Chain, ...]:
    return gpu_chains(host.evidence)


def _chain(facts: Facts, target: NicTarget) -> Chain:
    return nic_chain(target.at)


def _direct_rails(host: NodeTarget) -> list[NicTarget]:
    """The rails that GPUs are to reach directly."""
    if host.node.type.gpudirect == "none":
        return []
    rails = [target for target in rails_of(host) if target.at.pci]
    if not rails or not host.facts.memo(_gpus, host):
        return []
    _require_bare_metal(host.node)
    return rails


@check("pcie.link", over=each_nic)
def pcie_link(target: NicTarget) -> Outcome | None:
    """Every PCIe link between a NIC and the CPU runs at the best that its two ends can do.

    Reads: `current_link_*` and `max_link_*` in sysfs, along the whole path. A slot that is at its best and still
    cannot carry the port's rate warns.

    Why: the port shows its full rate, and gives half of it.

    Next: power cycle the host; then reseat the card or its riser.
    """
    if target.at.pci is None:
        return None
    _require_bare_metal(target.node)
    evidence, fix = target.evidence, "power cycle the host; then reseat the card or its riser"
    links: list[Link] = []
    at_its_best = True
    for upper, lower in links_of(target.facts.memo(_chain, target)):
        if upper is None and links:  # a root port, or a bridge of a kind that has no link of its own
            continue
        link = Link(_trained(evidence, lower, "speed"), _trained(evidence, lower, "width"))
        speed, width = _possible(evidence, upper, lower, "speed"), _possible(evidence, upper, lower, "width")
        best = Link(speed or link.speed_gts, width or link.width)
        if link.speed_gts < best.speed_gts or link.width < best.width:
            where = f"the PCIe switch {lower}, above the card" if links else f"the card {lower}"
            return failed(best, link, fix, evidence=f"the link of {where}")
        links.append(link)
        at_its_best &= bool(speed and width)
    rate_gbps = target.site.rate_gbps(target.node.name, target.nic)
    if rate_gbps and links[0].gbps < rate_gbps:
        expected, observed = f"room for {rate_gbps:g} Gb/s", f"{links[0]}, which carries {links[0].gbps:.0f} Gb/s"
        if at_its_best:
            return warned(
                expected, observed, "move the card to a faster slot, and check the slot's setting in the BIOS"
            )
        return failed(expected, observed, fix)
    return passed(links[0])


@check("gpu.pcie", over=each_node)
def gpu_pcie(host: NodeTarget) -> Iterator[Outcome]:
    """Every GPU's PCIe link has all its lanes. Its speed is not judged, since an idle GPU lowers it.

    Reads: `current_link_width` and `max_link_width` in sysfs.

    Why: GPUDirect RDMA crosses this link, so one narrow GPU slows its rail and every collective.

    Next: power cycle the host; then reseat the GPU or its board.
    """
    for chain in host.facts.memo(_gpus, host):
        _require_bare_metal(host.node)
        upper, gpu = links_of(chain)[0]
        width, best = _trained(host.evidence, gpu, "width"), _possible(host.evidence, upper, gpu, "width")
        if best is None:
            yield skipped("its greatest width is not known", item=gpu)
        elif width < best:
            yield failed(
                f"x{best:g}", f"x{width:g}", "power cycle the host; then reseat the GPU or its board", item=gpu
            )
        else:
            yield passed(f"x{width:g}", item=gpu)


@check("host.acs", over=each_node)
def host_acs(host: NodeTarget) -> Outcome | None:
    """On bare metal, no PCIe bridge between a rail and its GPU redirects their traffic to the CPU.

    Reads: the ACS control register of those bridges alone, in sysfs, which needs root. Virtual machines need ACS, and
    are not judged.

    Why: with ACS, GPUDirect RDMA is slow, hangs, or ends in completion error 4.

    Next: turn ACS off in the BIOS. `setpci -s BRIDGE ECAP_ACS+0x6.w=0000` does it until the next reboot.
    """
    facts = host.facts
    between = {
        target.nic.name: bridges_to_nearest(facts.memo(_chain, target), facts.memo(_gpus, host))
        for target in _direct_rails(host)
    }
    if not any(between.values()):
        return skipped("no rail shares a PCIe switch with a GPU") if between else None
    controls = host.evidence.note(ACS_CONTROLS)
    flags = {
        bridge: " ".join(name for bit, name in _REDIRECTS.items() if (controls[bridge] or 0) & bit)
        for bridges in between.values()
        for bridge in bridges
    }
    rails = [name for name, bridges in between.items() if any(flags[bridge] for bridge in bridges)]
    if not rails:
        return passed("off", expected="off")
    fix = "turn ACS off in the BIOS; if this is a virtual machine, give its type `platform: vm`"
    evidence = ", ".join(f"{bridge} {names}" for bridge, names in flags.items() if names)
    return failed("off", f"on for {', '.join(rails)}", fix, evidence=evidence)


@check("host.iommu", over=each_node)
def host_iommu(host: NodeTarget) -> Outcome | None:
    """On x86 bare metal with GPUs, the IOMMU is off or passes the rails' traffic through.

    Reads: each rail's `iommu_group/type` in sysfs. Arm's SMMU, as on Grace, is meant to translate, and is not judged.

    Why: translation breaks DMA between a GPU and a NIC, and the first collective hangs.

    Next: boot with `iommu=pt`, or with the IOMMU off.
    """
    rails, translated = _direct_rails(host), {}
    for target in rails:
        folder = f"{PCI_DEVICES}/{target.at.pci}"
        unit = host.evidence.maybe_link(f"{folder}/iommu") or ""
        if "smmu" in unit.rpartition("/")[2]:
            return skipped("Arm's SMMU is meant to translate")
        kind = host.evidence.maybe_text(f"{folder}/iommu_group/type")
        if kind is None:
            host.evidence.require_live(f"{folder}/iommu_group")
            if unit:
                return skipped("this kernel does not say what the IOMMU does")
        elif kind not in _IOMMU_TYPES:
            raise Unreadable(f"{kind[:60]!r} is not a type of IOMMU group")
        elif kind != "identity":
            translated[target.nic.name] = kind
    if not translated:
        return passed("no translation") if rails else None
    fix = "boot with `iommu=pt`; if this is a virtual machine, give its type `platform: vm`"
    evidence = f"iommu_group/type is {', '.join(sorted(set(translated.values())))}"
    return failed("no translation", f"translates for {', '.join(translated)}", fix, evidence=evidence)


@check("gpu.affinity", over=each_node)
def gpu_affinity(host: NodeTarget) -> Iterator[Outcome]:
    """Every rail has a GPU close by: on its PCIe switch if the other rails do, and else on its NUMA node. It warns.

    Reads: the PCI tree and `numa_node` in sysfs.

    Why: a NIC in the wrong slot reaches its GPU through the CPUs, where NCCL gives up GPUDirect.

    Next: move the card to the slot beside its GPU, or correct which NIC is the rail in intent.
    """
    rails = _direct_rails(host)
    gpus = host.facts.memo(_gpus, host) if rails else ()
    if len(gpus) < (host.node.type.gpus or 0):  # `gpu.present` has the cause
        return
    near = [bool(bridges_to_nearest(host.facts.memo(_chain, target), gpus)) for target in rails]
    fix = "move the card to the slot beside its GPU, or correct which NIC is the rail in intent"
    for target, shares_switch in zip(rails, near):
        if shares_switch:
            yield passed("on a GPU's PCIe switch", subject=target.subject)
        elif any(near):
            yield warned("on a GPU's PCIe switch, like other rails", "on none", fix, subject=target.subject)
        else:
            own = host.evidence.integer(f"{PCI_DEVICES}/{target.at.pci}/numa_node")
            theirs = {host.evidence.integer(f"{PCI_DEVICES}/{gpu[-1]}/numa_node") for gpu in gpus}
            if own < 0 or min(theirs) < 0:
                yield skipped("the host does not tell its NUMA nodes", subject=target.subject)
            elif own in theirs:
                yield passed("on a GPU's NUMA node", subject=target.subject)
            else:
                yield warned("on a GPU's NUMA node", f"on node {own}, which has no GPU", fix, subject=target.subject)
