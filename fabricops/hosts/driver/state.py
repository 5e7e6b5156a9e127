"""What a host's evidence says of its packages, kernels and modules."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from fabricops.hosts.driver import parse as text
from fabricops.hosts.driver import reads as read
from fabricops.hosts.gpus.reads import GPU_DRIVER_OPTIONS, KERNEL_RELEASE
from fabricops.hosts.reading import config_files
from fabricops.model.evidence import Evidence, Inapplicable
from fabricops.model.facts import Facts, NodeTarget, each_node
from fabricops.model.sections.host_config import Driver

AREA = "driver"


class DriverTarget(NodeTarget):
    """A node whose type has a `driver`."""

    def __init__(self, host: NodeTarget, driver: Driver) -> None:
        super().__init__(host.facts, host.node, host.evidence)
        self.driver = driver


def each_driver(facts: Facts) -> list[DriverTarget]:
    return [DriverTarget(host, host.node.type.driver) for host in facts.memo(each_node) if host.node.type.driver]


def packages(evidence: Evidence, driver: Driver) -> dict[str, text.Package]:
    status = evidence.maybe_text(read.DPKG_STATUS)
    if status is not None:
        return text.parse_dpkg_status(status)
    answer = evidence.maybe_run(read.rpm_query(driver.profile))
    if answer is None:
        raise Inapplicable("the host has neither dpkg nor rpm")
    return text.parse_rpm_query(answer.stdout or answer.stderr, evidence.maybe_text(read.VERSION_LOCKS) or "")


def running_kernel(evidence: Evidence) -> str:
    return evidence.text(KERNEL_RELEASE).strip()


def next_kernel(evidence: Evidence) -> str:
    """The kernel of the next boot. Where nothing tells, as on a host that boots from the network, the running one."""
    names = evidence.maybe_listing("/boot") or ()
    installed = [name.removeprefix("vmlinuz-") for name in names if name.startswith("vmlinuz-")]
    answer = None if evidence.rooted else evidence.maybe_run(read.DEFAULT_KERNEL)
    chosen = answer.stdout.strip().rpartition("/vmlinuz-")[2] if answer else None
    if chosen in installed:
        return str(chosen)
    grub = evidence.maybe_text(read.GRUB)
    defaults = re.findall(r"^GRUB_DEFAULT=(.*)", grub or "", re.MULTILINE)
    if grub is None or running_kernel(evidence) not in installed or (defaults and defaults[-1].strip("\"' ") != "0"):
        return running_kernel(evidence)
    return max(installed, key=text.kernel_order)


def supports(driver: Driver, kernel: str) -> bool:
    return not driver.kernels or any(fnmatchcase(kernel, pattern) for pattern in driver.kernels)


def modules_of(evidence: Evidence, kernel: str) -> dict[str, bool] | None:
    """Which of the modules that matter a kernel has, and whether each is a vendor's; None without its index."""
    index = evidence.maybe_text(read.module_index(kernel))
    return None if index is None else text.parse_module_index(index)


def texts_in(evidence: Evidence, folders: tuple[str, ...]) -> list[str]:
    return [evidence.maybe_text(path) or "" for path in config_files(evidence, folders)]


def own_modules(evidence: Evidence) -> dict[str, dict[str, str]]:
    """The modules and options in the role's two files."""
    listed = text.parse_module_list([evidence.maybe_text(read.OWN_MODULES) or ""])
    return {name: {} for name in listed} | text.parse_module_options([evidence.maybe_text(read.OWN_OPTIONS) or ""])


def running_option(evidence: Evidence, module: str, option: str) -> str | None:
    """None for an option that the module does not show."""
    if module == "nvidia":
        row = rf"^{re.escape(option.removeprefix('NVreg_'))}: (.*)$"
        found = re.search(row, evidence.maybe_text(GPU_DRIVER_OPTIONS) or "", re.MULTILINE)
        return found[1].strip('"') if found else None
    return evidence.maybe_text(f"/sys/module/{module}/parameters/{option}")
