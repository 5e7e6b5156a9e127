"""The way between NICs, GPUs and memory: PCIe links, ACS and the IOMMU. A virtual machine shows none of it truly."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from fabricops.hosts.nics.locate import PCI_DEVICES
from fabricops.hosts.nics.ports import parse_rate
from fabricops.hosts.nics.targets import NicTarget, each_nic, nics_by_node, rails_of
from fabricops.hosts.pcie.reads import ACS_CONTROLS, FURTHER_LINKS, POWER_STATUS
from fabricops.hosts.pcie.tree import (
    ACCELERATORS,
    NO_ANSWER,
    NVIDIA,
    bridges_to_nearest,
    chain_of,
    direct_paths,
    gpu_chains,
    links_of,
    nic_chain,
)
from fabricops.hosts.releases import never_read
from fabricops.model.check import check
from fabricops.model.evidence import Evidence, Inapplicable, Unreadable
from fabricops.model.facts import Facts, NodeTarget, each_node
from fabricops.model.finding import Outcome, failed, passed, skipped, warned
from fabricops.model.sections.nodes import Node

if TYPE_CHECKING:
    from fabricops.hosts.pcie.tree import Chain

_SPEED = re.compile(r"(2\.5|5|8|16|32|64|128)(?:\.0)? GT/s(?: PCIe)?")
_WIDTHS = ("1", "2", "4", "8", "12", "16", "32")
# The rates of these InfiniBand speeds count the bits of the encoding too. Later ones count data alone.
_PAYLOAD_SHARES = {"SDR": 8 / 10, "DDR": 8 / 10, "QDR": 8 / 10, "FDR": 64 / 66}
_ACS_FLAGS = {0x1: "SrcValid", 0x4: "ReqRedir", 0x8: "CmpltRedir", 0x10: "UpstreamFwd"}
_REDIRECTS = 0x4 | 0x8
# What rdma-core's `rdma_topo` asks of the three ports of a Data Direct path. Each has one flag off.
_DATA_DIRECT_ACS = (0x19, 0x15, 0x1C)
_IOMMU_TYPES = ("identity", "DMA", "DMA-FQ", "unmanaged", "blocked")
_RESEAT = "power cycle the host; then reseat the card or its riser"
_RESEAT_GPU = "power cycle the host; then reseat the GPU or its board"
_MOVE = "move the card to the slot beside its GPU, or correct which NIC is the rail in intent"


class Link(NamedTuple):
    speed_gts: float
    width: float

    @property
    def gbps(self) -> float:
        share = 8 / 10 if self.speed_gts < 8 else 128 / 130 if self.speed_gts < 64 else 242 / 256
        return self.speed_gts * self.width * share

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


def is_off_the_bus(evidence: Evidence, device: str) -> bool:
    """One that is only switched off to save power reads the same."""
    width, power = (f"{PCI_DEVICES}/{device}/{name}" for name in ("current_link_width", POWER_STATUS))
    if never_read(evidence, "files", width) or evidence.maybe_text(width) != NO_ANSWER:
        return False
    return never_read(evidence, "files", power) or evidence.maybe_text(power) != "suspended"


def _own_link(evidence: Evidence, chain: Chain) -> tuple[Link, bool] | Outcome:
    """A card's own link, and whether that is known to be at its best; or the first failure on its way to the CPU."""
    if is_off_the_bus(evidence, chain[-1]):
        return failed("a PCIe link", "the card has fallen off the bus", _RESEAT, evidence=chain[-1])
    links: list[Link] = []
    at_its_best = True
    for upper, lower in links_of(chain):
        if upper is None and links:  # a root port, or a bridge of a kind that has no link of its own
            continue
        link = Link(_trained(evidence, lower, "speed"), _trained(evidence, lower, "width"))
        speed, width = _possible(evidence, upper, lower, "speed"), _possible(evidence, upper, lower, "width")
        best = Link(speed or link.speed_gts, width or link.width)
        if link.speed_gts < best.speed_gts or link.width < best.width:
            where = f"the PCIe switch {lower}, above the card" if links else f"the card {lower}"
            return failed(best, link, _RESEAT, evidence=f"the link of {where}")
        links.append(link)
        at_its_best &= bool(speed and width)
    return links[0], at_its_best


def _further_chains(target: NicTarget) -> list[Chain]:
    if never_read(target.evidence, "notes", FURTHER_LINKS):
        return []
    return [chain_of(path) for path in target.evidence.note(FURTHER_LINKS).get(target.at.device, ())]


def _payload_gbps(target: NicTarget, rate_gbps: float) -> float:
    if target.fabric.kind != "infiniband" or rate_gbps > 56:
        return rate_gbps
    return rate_gbps * _PAYLOAD_SHARES.get(parse_rate(target.port_text("rate")).speed, 1)


@check("pcie.link", over=each_nic)
def pcie_link(target: NicTarget) -> Outcome | None:
    """Every PCIe link between a NIC and the CPU runs at the best that its two ends can do.

    Reads: `current_link_*` and `max_link_*` in sysfs, along the whole path. A slot that is at its best and still
    cannot carry the port's payload warns. A card with several links, as under Socket Direct, has the room of them all.

    Why: the port shows its full rate, and gives half of it.

    Next: power cycle the host; then reseat the card or its riser.
    """
    if target.at.pci is None:
        return None
    _require_bare_metal(target.node)
    evidence, rate_gbps = target.evidence, target.site.rate_gbps(target.node.name, target.nic) or 0
    chains, links, at_its_best = [target.facts.memo(_chain, target)], [], True
    for chain in chains:
        found = _own_link(evidence, chain)
        if isinstance(found, Outcome):
            return found
        links.append(found[0])
        at_its_best &= found[1]
        if len(links) == 1 and links[0].gbps < rate_gbps:
            chains += _further_chains(target)
    room, observed = sum(link.gbps for link in links), " and ".join(map(str, links))
    if room >= rate_gbps or room >= _payload_gbps(target, rate_gbps):
        return passed(observed)
    if target.nic.rail is not None and direct_paths(evidence):
        return passed(f"{observed}, which the GPUs' traffic passes by through Data Direct")
    expected, observed = f"room for {rate_gbps:g} Gb/s", f"{observed}, which carries {room:.0f} Gb/s"
    if at_its_best:
        return warned(expected, observed, "move the card to a faster slot, and check the slot's setting in the BIOS")
    return failed(expected, observed, _RESEAT)


def _is_placeholder(evidence: Evidence, chain: Chain) -> bool:
    """A GPU on NVLink-C2C answers below a root port that has no lanes."""
    paths = [f"{PCI_DEVICES}/{chain[0]}/{of}_link_width" for of in ("max", "current")] if len(chain) == 2 else []
    return any(not never_read(evidence, "files", path) and evidence.maybe_text(path) == "0" for path in paths)


def _gpu_path(evidence: Evidence, chain: Chain, judged: set[str], by_speed: bool) -> Outcome:
    """`judged` has the lower ends of links that another finding speaks for, and gains this path's."""
    gpu, verdict = chain[-1], None
    if _is_placeholder(evidence, chain):
        return skipped("its PCIe link is a placeholder")
    for upper, lower in links_of(chain):
        if lower != gpu and (upper is None or lower in judged):
            continue
        judged.add(lower)
        width, best = _trained(evidence, lower, "width"), _possible(evidence, upper, lower, "width")
        where = None if lower == gpu else f"the link of the PCIe switch {lower}, above the GPU"
        if best is not None and width < best:
            return failed(f"x{best:g}", f"x{width:g}", _RESEAT_GPU, evidence=where)
        verdict = verdict or (passed(f"x{width:g}") if best else skipped("its greatest width is not known"))
        if where and by_speed and not never_read(evidence, "files", f"{PCI_DEVICES}/{lower}/current_link_speed"):
            speed, best = _trained(evidence, lower, "speed"), _possible(evidence, upper, lower, "speed")
            if best is not None and speed < best:
                verdict = warned(f"{best:g} GT/s", f"{speed:g} GT/s", _RESEAT_GPU, evidence=where)
    assert verdict
    return verdict


@check("gpu.pcie", over=each_node)
def gpu_pcie(host: NodeTarget) -> Iterator[Outcome]:
    """Every PCIe link between a GPU and the CPU has all its lanes. A slow link of a switch above it warns.

    Reads: `current_link_*` and `max_link_*` in sysfs. The speed of a GPU's own link is not judged, since an idle GPU
    lowers it, and AMD's lower that of the switch in their package too. A link that a NIC shares is left to `pcie.link`.

    Why: GPUDirect RDMA crosses these links, so one narrow GPU slows its rail and every collective.

    Next: power cycle the host; then reseat the GPU or its board.
    """
    facts, evidence = host.facts, host.evidence
    if not facts.memo(_gpus, host):
        return
    _require_bare_metal(host.node)
    judged = {step for nic in facts.memo(nics_by_node)[host.node.name] for step in facts.memo(_chain, nic)}
    for chain, gpu in zip(facts.memo(_gpus, host), evidence.note(ACCELERATORS)["gpus"]):
        if evidence.maybe_text(f"{PCI_DEVICES}/{chain[-1]}/current_link_width") == NO_ANSWER:
            yield skipped("it does not answer", item=chain[-1])  # if that is a fault, `gpu.present` has it
        else:
            yield _gpu_path(evidence, chain, judged, gpu["vendor"] == NVIDIA)._replace(item=chain[-1])


def _flags(control: int, which: int) -> str:
    return " ".join(f"{name}{'+' if control & bit else '-'}" for bit, name in _ACS_FLAGS.items() if which & bit)


def _data_direct_acs(evidence: Evidence) -> Outcome:
    """A flag that has to be off closes the path, and so do separate IOMMU groups. Other differences warn."""
    controls, every = evidence.note(ACS_CONTROLS), sum(_ACS_FLAGS)
    closed, wrong = [], []
    for dma, gpu, ports in direct_paths(evidence):
        known = [(port, controls[port], wanted) for port, wanted in zip(ports, _DATA_DIRECT_ACS)]
        own = [(port, now, (now ^ wanted) & every) for port, now, wanted in known if now is not None]
        wrong += [f"{port} {_flags(now, differing)}" for port, now, differing in own if differing]
        apart = len({evidence.maybe_link(f"{PCI_DEVICES}/{each}/iommu_group") for each in (dma, gpu)}) > 1
        wrong += [f"{dma} and {gpu} are in different IOMMU groups"] if apart else []
        closed += [gpu] if apart or any(now & differing for _, now, differing in own) else []
    expected, fix = "as Data Direct needs it", "run rdma-core's `rdma_topo write-grub-acs`, and reboot"
    if closed:
        return failed(expected, f"closes the direct path to {', '.join(closed)}", fix, evidence=", ".join(wrong))
    return warned(expected, "other flags", fix, evidence=", ".join(wrong)) if wrong else passed(expected)


@check("host.acs", over=each_node)
def host_acs(host: NodeTarget) -> Outcome | None:
    """On bare metal, no PCIe bridge between a rail and its GPU redirects their traffic to the CPU.

    Reads: the ACS control register of those bridges alone, in sysfs, which needs root. Virtual machines need ACS, and
    are not judged. Under Data Direct, as on GB300, the way leads through the card's DMA function: three ports have to
    have the flags that rdma-core's `rdma_topo` names, and the function has to be in its GPU's IOMMU group.

    Why: with ACS, GPUDirect RDMA is slow, hangs, or ends in completion error 4.

    Next: turn ACS off in the BIOS. `setpci -s BRIDGE ECAP_ACS+0x6.w=0000` does it until the next reboot. Under Data
    Direct, run `rdma_topo write-grub-acs` instead, and reboot.
    """
    facts = host.facts
    between = {
        target.nic.name: bridges_to_nearest(facts.memo(_chain, target), facts.memo(_gpus, host))
        for target in _direct_rails(host)
    }
    if between and direct_paths(host.evidence):
        return _data_direct_acs(host.evidence)
    if not any(between.values()):
        return skipped("no rail shares a PCIe switch with a GPU") if between else None
    controls = host.evidence.note(ACS_CONTROLS)
    redirects = {bridge: (controls[bridge] or 0) & _REDIRECTS for bridges in between.values() for bridge in bridges}
    rails = [name for name, bridges in between.items() if any(redirects[bridge] for bridge in bridges)]
    if not rails:
        return passed("off", expected="off")
    fix = "turn ACS off in the BIOS; if this is a virtual machine, give its type `platform: vm`"
    evidence = ", ".join(f"{bridge} {_flags(bits, bits)}" for bridge, bits in redirects.items() if bits)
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


def _numa_node(evidence: Evidence, device: str | None) -> str:
    number = evidence.integer(f"{PCI_DEVICES}/{device}/numa_node")
    if number < 0:
        raise Inapplicable("the host does not tell its NUMA nodes")
    return f"NUMA node {number}"


def _crowded(gpus: dict[str, str], rails: set[tuple[int | None, str]]) -> Iterator[Outcome]:
    """The places that have less than their GPUs' share of the rails. Each GPU and each rail comes with its place."""
    have, in_all = Counter(place for _, place in rails), len({number for number, _ in rails})
    for place, count in Counter(gpus.values()).items():
        if have[place] < (share := min(count, count * in_all // len(gpus))):
            own = [gpu for gpu in gpus if gpus[gpu] == place]
            expected, observed = f"{share} of the rails on {place}", f"{have[place]}, for {', '.join(own)}"
            yield warned(expected, observed, _MOVE, item=own[0])


@check("gpu.affinity", over=each_node)
def gpu_affinity(host: NodeTarget) -> Iterator[Outcome]:
    """Every rail has a GPU close by, and every GPU a rail of its own, or its share of fewer rails. It warns.

    Reads: the PCI tree and `numa_node` in sysfs. Close is on one PCIe switch if any rail has a GPU there, and else on
    one NUMA node. Under Data Direct, each GPU also has a card's DMA function on its switch.

    Why: a NIC in the wrong slot reaches its GPU through the CPUs, where NCCL gives up GPUDirect.

    Next: move the card to the slot beside its GPU, or correct which NIC is the rail in intent.
    """
    facts, evidence, kind = host.facts, host.evidence, host.node.type
    rails = _direct_rails(host)
    gpus = facts.memo(_gpus, host) if rails else ()
    if not gpus or len(gpus) < (kind.gpus or 0):  # `gpu.present` has the cause
        return
    chains = {target: facts.memo(_chain, target) for target in rails}
    if any(bridges_to_nearest(chain, gpus) for chain in chains.values()):
        close, expected = "on a GPU's PCIe switch", "on a GPU's PCIe switch, like other rails"
        of_gpus = {chain[-1]: f"the PCIe switch {chain[:2][-1]}" for chain in gpus}
        of_rails = {target: f"the PCIe switch {chain[:2][-1]}" for target, chain in chains.items()}
        far = {target: "on none" for target, chain in chains.items() if not bridges_to_nearest(chain, gpus)}
    else:
        close = expected = "on a GPU's NUMA node"
        of_gpus = {chain[-1]: _numa_node(evidence, chain[-1]) for chain in gpus}
        of_rails = {target: _numa_node(evidence, target.at.pci) for target in rails}
        far = {each: f"on {at}, which has no GPU" for each, at in of_rails.items() if at not in of_gpus.values()}
    for target in rails:
        outcome = warned(expected, far[target], _MOVE) if target in far else passed(close)
        yield outcome._replace(subject=target.subject)
    if far or len(rails) < sum(nic.rail is not None for nic in kind.nics.values()):
        return
    yield from _crowded(of_gpus, {(target.nic.rail, place) for target, place in of_rails.items()})
    direct = {gpu for _, gpu, _ in direct_paths(evidence)}
    if direct and len(rails) >= len(gpus) and (without := [gpu for gpu in of_gpus if gpu not in direct]):
        fix = "compare the firmware settings of that GPU's card with the others', and power cycle the host"
        yield warned("a DMA function beside each GPU", f"none for {', '.join(without)}", fix, item="Data Direct")
