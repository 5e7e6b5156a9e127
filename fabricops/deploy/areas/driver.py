"""The RDMA stack. A new driver starts to run by a reboot, never by a reload, and nothing is undone."""

from __future__ import annotations

from typing import Any

from fabricops.deploy.area import Area, Batch, DevicesFailed, expect_made
from fabricops.deploy.storage import expect_mounts, note_mounts
from fabricops.hosts.driver import limit_checks as limits
from fabricops.hosts.driver.checks import BUILD, HOLD, PACKAGES, UPDATER
from fabricops.hosts.driver.setting_checks import IPOIB_MODE, IPOIB_MTU, MODULE, OPTION
from fabricops.hosts.driver.state import AREA, own_modules
from fabricops.hosts.driver.variables import driver_variables
from fabricops.model.change import Change, Impact
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.sections.host_config import DOCA

_MOST_OPEN_FILES = 1048576
_INSTALL_TIMEOUT_S = 3 * 3600  # DKMS builds the modules on each host


class DriverArea(Area):
    name = AREA
    order = 10
    settle_s = 60
    may_reboot = True

    def apply(self, batch: Batch) -> None:
        variables = {}
        for host in batch.devices:
            try:
                variables[host] = _variables(batch, host)
            except (Unreadable, Inapplicable) as error:
                raise DevicesFailed({host: f"its driver cannot be read any more: {error}"}) from None
        note_mounts(batch)
        batch.run_role("driver", variables, timeout_s=_INSTALL_TIMEOUT_S)
        batch.reboot([host for host in batch.devices if any(_needs_boot(batch, c) for c in batch.changes_of(host))])

    def read_back(self, batch: Batch) -> None:
        reading = batch.read_again()
        expect_made(batch.changes, reading.plan)
        expect_mounts(batch, reading.facts)


def _needs_boot(batch: Batch, change: Change) -> bool:
    """The distribution's packages hold no kernel module."""
    driver = batch.site.nodes[change.subject.device or ""].type.driver
    libraries_only = change.setting == PACKAGES and driver is not None and driver.stack != DOCA
    return change.impact is Impact.DISRUPTIVE and not libraries_only


def _variables(batch: Batch, host: str) -> dict[str, Any]:
    """Only what the plan shows is asked of the role."""
    kind, evidence = batch.site.nodes[host].type, batch.facts.snapshot.evidence(host)
    changes = {change.setting: change for change in batch.changes_of(host)}
    variables = driver_variables(batch.site, kind)
    variables["driver_parts"] = sorted({_part(setting) for setting in changes})
    to_load = [s.removeprefix(MODULE) for s, c in changes.items() if s.startswith(MODULE) and not c.persist_only]
    modules = own_modules(evidence)
    for setting, change in changes.items():
        name, _, option = setting.removeprefix(MODULE).removeprefix(OPTION).partition(".")
        if setting.startswith(MODULE):
            modules = {**modules, name: modules.get(name, {})} if change.after else _without(modules, name)
        elif setting.startswith(OPTION) and change.after:
            modules.setdefault(name, {})[option] = change.after
        elif setting.startswith(OPTION):
            modules.get(name, {}).pop(option, None)
    variables |= {"driver_modules": modules, "driver_load": to_load}
    if least := variables.get("driver_open_files"):  # a higher limit stays
        for name, found in (("open_files", limits.of_logins), ("slurmd_open_files", limits.of_unit)):
            amount = max(least, found(evidence, limits.OPEN_FILES) or 0)
            variables[f"driver_{name}"] = int(min(amount, _MOST_OPEN_FILES))
    return variables


def _without(modules: dict[str, dict[str, str]], name: str) -> dict[str, dict[str, str]]:
    return {key: options for key, options in modules.items() if key != name}


def _part(setting: str) -> str:
    if setting in (PACKAGES, HOLD, UPDATER, BUILD):
        return "packages"
    if setting.startswith((MODULE, OPTION)):
        return "modules"
    if setting.startswith((limits.MEMLOCK, limits.OPEN_FILES)):
        return "limits"
    return "ipoib" if setting in (IPOIB_MODE, IPOIB_MTU) else "descriptions"
