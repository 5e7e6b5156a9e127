"""Each node has the RDMA stack that intent names, for the kernel that runs and for the one that it will boot."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from fabricops.hosts.driver import reads as read
from fabricops.hosts.driver import state
from fabricops.hosts.driver.parse import Package, is_version
from fabricops.hosts.driver.state import AREA, DriverTarget, each_driver
from fabricops.hosts.nics.reads import DRIVER_TAINT, VENDOR_STACK
from fabricops.model.change import Comparison, Impact
from fabricops.model.check import check, compares
from fabricops.model.finding import Outcome, failed, passed
from fabricops.model.scope import DRIFT
from fabricops.model.sections.host_config import DOCA, Driver

PACKAGES, HOLD, UPDATER, BUILD = "packages", "hold", "firmware updater at boot", "mlx5_core"
_VENDORS, _KERNELS = "the vendor's", "the kernel's"


@compares("driver.packages", area=AREA, over=each_driver, purposes=(DRIFT,))
def driver_packages(host: DriverTarget) -> Iterator[Comparison]:
    """The `stack` is installed, at its `version` and held there, and does not flash firmware when the host boots.

    Reads: dpkg's status file, or `rpm --query` and dnf's version locks; /etc/infiniband/openib.conf.

    Why: a routine upgrade otherwise leaves nodes with libraries and modules that were never tested together.

    Next: run `fabricops apply --only driver --allow disruptive`.
    """
    driver, evidence = host.driver, host.evidence
    found = state.packages(evidence, driver)
    name = driver.profile if driver.stack == DOCA else "rdma-core"
    intended = f"{name} {driver.version}" if driver.version else name
    foreign = _foreign_stack(host, found)
    installed = foreign or _installed(driver, name, found, intended)
    if foreign and driver.stack == DOCA and not driver.managed and not driver.version:
        installed, foreign = intended, None
    blocked = None
    if installed != intended:
        blocked = f"{foreign} is in the way: remove it with `ofed_uninstall.sh`" if foreign else _unsupported(host)
    # A package's scripts reload systemd, which takes GPUs away from running containers.
    first = installed is None and driver.stack != DOCA and not driver.version
    impact = Impact.BRIEF if first and host.site.rollout.scheduler == "none" else Impact.DISRUPTIVE
    yield Comparison(PACKAGES, intended, installed, installed, impact, driver.managed, blocked)
    if driver.version and driver.managed and installed == intended:
        held = "held" if found[name].held else "free to be upgraded"
        yield Comparison(HOLD, "held", held, held)
    values = re.findall(r"^RUN_FW_UPDATER_ONBOOT=(\S*)", evidence.maybe_text(read.VENDOR_SETTINGS) or "", re.MULTILINE)
    if values and driver.managed:
        yield Comparison(UPDATER, "off", "off", "on" if values[-1].strip("\"'") == "yes" else "off")


def _foreign_stack(host: DriverTarget, found: Mapping[str, Package]) -> str | None:
    """A vendor's stack that the role will not replace."""
    profiles = [name for name in found if name.startswith("doca-")]
    if profiles and host.driver.stack != DOCA:
        return f"{profiles[0]} {found[profiles[0]].version}"
    unpackaged = not profiles and host.evidence.maybe_link(VENDOR_STACK)
    return "MLNX_OFED" if unpackaged else None


def _installed(driver: Driver, name: str, found: Mapping[str, Package], intended: str) -> str | None:
    if name not in found:
        return None
    if driver.version and not is_version(found[name].version, driver.version):
        return f"{name} {found[name].version}"
    has_providers = driver.stack == DOCA or found.keys() & {"ibverbs-providers", "libibverbs"}
    return intended if has_providers else f"{name} without the providers of libibverbs"


def _unsupported(host: DriverTarget) -> str | None:
    for kernel in (state.running_kernel(host.evidence), state.next_kernel(host.evidence)):
        if not state.supports(host.driver, kernel):
            return f"kernel {kernel} is not among the driver's `kernels`: boot another, or add it once it is supported"
    return None


@check("driver.kernel", over=each_driver, purposes=(DRIFT,))
def driver_kernel(host: DriverTarget) -> Outcome | None:
    """The running kernel, and the one that the host will boot next, are among the driver's `kernels`.

    Reads: the kernel's release; `grubby --default-kernel`, or the newest kernel in /boot where GRUB boots the newest.

    Why: an unattended upgrade installs a kernel today, and the node loses its fabric at some later reboot.

    Next: boot a supported kernel and hold it; or add this one to `kernels`, once the driver supports it.
    """
    if not host.driver.kernels:
        return None
    now, later = state.running_kernel(host.evidence), state.next_kernel(host.evidence)
    expected = " or ".join(host.driver.kernels)
    if state.supports(host.driver, now) and state.supports(host.driver, later):
        return passed(now, expected=expected)
    observed = f"{later} after reboot" if state.supports(host.driver, now) else now
    return failed(expected, observed, "boot a supported kernel and hold it, or add this one to `kernels`")


@compares("driver.build", area=AREA, over=each_driver)
def driver_build(host: DriverTarget) -> Comparison | None:
    """The mlx5_core that runs is the `stack`'s and the one on disk, and the next boot's kernel has it too.

    Reads: the module's `taint` and `srcversion` in sysfs; for drift, also `modinfo` and each kernel's modules.dep.

    Why: a kernel without the vendor's modules boots with its own, under the vendor's libraries.

    Next: run `fabricops apply --only driver --allow disruptive`, which builds the modules and reboots.
    """
    driver, evidence = host.driver, host.evidence
    taint = evidence.maybe_text(DRIVER_TAINT)
    if taint is None:  # another vendor's cards, or none with a driver, which `nic.present` reports
        return None
    intended = _VENDORS if driver.stack == DOCA else _KERNELS
    running = later = _VENDORS if "O" in taint else _KERNELS
    blocked = detail = None
    if host.facts.scope.purpose == DRIFT:
        if running == intended == _VENDORS and not _is_the_one_on_disk(host):
            running = "an earlier build of the vendor's"
        kernel = state.next_kernel(evidence)
        if (modules := state.modules_of(evidence, kernel)) is not None:
            later = {True: _VENDORS, False: _KERNELS, None: "none"}[modules.get("mlx5_core")]
            detail = f"the next boot is of kernel {kernel}"
        if later != intended and driver.stack != DOCA and later != "none":
            blocked = "remove the vendor's stack with `ofed_uninstall.sh`, or name it in intent"
        elif not running == later == intended:
            blocked = _unsupported(host)
    return Comparison(BUILD, intended, running, later, Impact.DISRUPTIVE, driver.managed, blocked, detail)


def _is_the_one_on_disk(host: DriverTarget) -> bool:
    loaded = host.evidence.maybe_text(read.BUILD_LOADED)
    answer = None if host.evidence.rooted else host.evidence.maybe_run(read.BUILD_ON_DISK)
    return not (loaded and answer and answer.stdout.strip()) or answer.stdout.strip() == loaded.strip()
