"""What goes with the RDMA stack: modules and their options, node descriptions, and IPoIB interfaces."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fabricops.hosts.driver import reads as read
from fabricops.hosts.driver import state
from fabricops.hosts.driver.parse import parse_ipoib_rule, parse_module_list, parse_module_options, same_option
from fabricops.hosts.driver.state import AREA, DriverTarget, each_driver
from fabricops.hosts.nics.locate import INTERFACES
from fabricops.hosts.nics.targets import NicTarget, each_nic
from fabricops.model.change import Comparison, Impact
from fabricops.model.check import compares
from fabricops.model.evidence import Unreadable
from fabricops.model.facts import Facts
from fabricops.model.finding import Explains
from fabricops.model.hostnames import short_name
from fabricops.model.scope import DRIFT
from fabricops.model.sections.host_config import DOCA

MODULE, OPTION = "module ", "option "
IPOIB_MODE, IPOIB_MTU = "IPoIB mode", "IPoIB MTU"
_LOADED, _NOT_LOADED = "loaded", "not loaded"


@compares("driver.modules", area=AREA, over=each_driver, purposes=(DRIFT,))
def driver_modules(host: DriverTarget) -> Iterator[Comparison]:
    """Each of `modules` is loaded with its options, now and at every boot; so are those of `ipoib`, peermem and IBGDA.

    Reads: /sys/module and /proc/driver/nvidia/params; modules-load.d and modprobe.d.

    Why: a module that was loaded by hand is gone after a reboot, and an option does nothing until its module reloads.

    Next: run `fabricops apply --only driver`. A loaded module gets a new option by a reboot, never by a reload.
    """
    evidence, managed, wanted = host.evidence, host.driver.managed, host.node.type.modules
    listed = parse_module_list(state.texts_in(evidence, read.LOAD_FOLDERS))
    stored = parse_module_options(state.texts_in(evidence, read.OPTION_FOLDERS))
    for name, options in wanted.items():
        loaded = evidence.maybe_link(f"/sys/module/{name}") is not None
        if not loaded or (managed and name not in listed):
            evidence.require_live(f"the module {name}, or the file that loads it,")
        now = _LOADED if loaded else _NOT_LOADED
        later = (_LOADED if name in listed else _NOT_LOADED) if managed else now
        symptoms = _ipoib_interfaces(host) if name == "ib_ipoib" and not loaded else None
        blocked = _lacking(host, name, loaded)
        yield Comparison(MODULE + name, _LOADED, now, later, managed=managed, blocked=blocked, explains=symptoms)
        for option, value in options.items():
            at_boot = stored.get(name, {}).get(option)
            shown = _shown(host, name, option) if loaded else None
            values = (at_boot if shown is None else shown, at_boot if managed or shown is None else shown)
            running, after = (value if each is not None and same_option(each, value) else each for each in values)
            impact = Impact.DISRUPTIVE if loaded else Impact.NONE
            yield Comparison(f"{OPTION}{name}.{option}", value, running or None, after, impact, managed)
    for name, options in state.own_modules(evidence).items() if managed else ():
        if name not in wanted:
            yield Comparison(MODULE + name, None, None, _LOADED)
        for option in sorted(options.keys() - wanted.get(name, {}).keys()):
            yield Comparison(f"{OPTION}{name}.{option}", None, None, options[option])


def _ipoib_interfaces(host: DriverTarget) -> Explains:
    return Explains(("driver.ipoib",), [f"{host.node.name}:{name}" for name in host.node.type.nics])


def _shown(host: DriverTarget, module: str, option: str) -> str | None:
    try:
        return state.running_option(host.evidence, module, option)
    except Unreadable:  # some are for root alone, or can only be written
        return None


def _lacking(host: DriverTarget, name: str, loaded: bool) -> str | None:
    """A vendor's stack may yet bring the module."""
    if loaded or (host.driver.stack == DOCA and not name.startswith("nvidia")):
        return None
    kernel = state.running_kernel(host.evidence)
    modules = state.modules_of(host.evidence, kernel)
    if modules is None or name in modules:
        return None
    remedy = "the GPU driver" if name.startswith("nvidia") else "it; Ubuntu keeps many in linux-modules-extra"
    return f"kernel {kernel} has no module {name}: install {remedy}"


def _each_infiniband_nic(facts: Facts) -> list[NicTarget]:
    return [nic for nic in facts.memo(each_nic) if nic.node.type.driver and nic.fabric.kind == "infiniband"]


@compares("driver.description", area=AREA, over=_each_infiniband_nic, purposes=(DRIFT,))
def driver_description(target: NicTarget) -> Comparison | None:
    """Where the driver is managed, each InfiniBand NIC's node description starts with its host's name.

    Reads: `node_desc` in sysfs, and the host's name.

    Why: the description is all that the subnet's tools show of a host, and a card's own names only its model.

    Next: run `fabricops apply --only driver`. At boot, rdma-core's rdma-ndd or NVIDIA's openibd sets it.
    """
    if not (target.node.type.driver and target.node.type.driver.managed):
        return None
    name, shown = short_name(target.evidence.text(read.HOSTNAME).strip()), target.device_text("node_desc")
    intended = shown if re.split(r"[ .]", shown)[0] == name else f"{name} {target.at.device}"
    return Comparison("node description", intended, shown, shown)


@compares("driver.ipoib", area=AREA, over=_each_infiniband_nic, purposes=(DRIFT,))
def driver_ipoib(target: NicTarget) -> Iterator[Comparison]:
    """With `ipoib`, each InfiniBand NIC has an interface of that mode and MTU, now and whenever it appears.

    Reads: the interface's `mode` and `mtu` in sysfs, and the role's udev rule.

    Why: nodes that disagree on either lose large packets, such as those of storage, while pings pass.

    Next: run `fabricops apply --only driver --allow brief`. An MTU above 2044 needs a partition of MTU 4096.
    """
    driver, evidence, netdev = target.node.type.driver, target.evidence, target.at.netdev
    if driver is None or driver.ipoib is None:
        return
    if netdev is None:
        evidence.require_live(f"the interface of {target.at.device}")
    rule = parse_ipoib_rule(evidence.maybe_text(read.IPOIB_RULE) or "")
    for key, name, value in (("mode", IPOIB_MODE, driver.ipoib.mode), ("mtu", IPOIB_MTU, driver.ipoib.mtu)):
        if value is not None:
            now = evidence.text(f"{INTERFACES}/{netdev}/{key}").strip() if netdev else None
            later = rule.get(key) if driver.managed and not evidence.rooted else now
            yield Comparison(name, str(value), now, later, Impact.BRIEF if netdev else Impact.NONE, driver.managed)
