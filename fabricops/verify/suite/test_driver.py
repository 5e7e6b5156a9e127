"""Each node has its RDMA stack, with the modules, limits and interfaces that go with it."""

from __future__ import annotations

import math

import pytest
from testinfra.host import Host

from fabricops.hosts.driver.parse import is_version, parse_process_limit, same_option
from fabricops.hosts.driver.state import running_option
from fabricops.hosts.nics.locate import INTERFACES, Location
from fabricops.model.evidence import Evidence
from fabricops.model.sections.host_config import DOCA
from fabricops.model.sections.nodes import Nic, Node
from fabricops.model.site import Site
from fabricops.verify.verdicts import confirm

pytestmark = [pytest.mark.area("driver"), pytest.mark.applies.with_args(lambda site, node: node.type.driver)]
_FIX = "run `fabricops apply --only driver --allow disruptive`"


@pytest.mark.check("driver.packages")
def test_package(host: Host, node: Node) -> None:
    driver = node.type.driver
    assert driver
    name = driver.profile if driver.stack == DOCA else "rdma-core"
    if driver.stack == DOCA and not driver.version:
        return confirm("a vendor's stack", "a vendor's stack" if host.exists("ofed_info") else "none", _FIX)
    if host.exists("dpkg-query"):
        words = host.run("dpkg-query --show --showformat=%s %s", "${Status} ${Version}", name).stdout.split()
        version, held = (words[3], words[0] == "hold") if words[2:3] == ["installed"] else (None, False)
    else:
        found = host.run("rpm --query --queryformat %s %s", "%{VERSION}-%{RELEASE}", name)
        version = None if found.rc else found.stdout
        held = not host.run("grep -q %s /etc/dnf/plugins/versionlock.list", f"{name}-.*{version}").rc
    confirm(name, name if version else "not installed", _FIX)
    if driver.version:
        confirm(driver.version, driver.version if is_version(version or "", driver.version) else version, _FIX)
        confirm("held", "held" if held or not driver.managed else "free to be upgraded", _FIX)
    return None


@pytest.mark.check("driver.build")
def test_running_driver(host_files: Evidence, node: Node) -> None:
    taint = host_files.maybe_text("/sys/module/mlx5_core/taint")
    if taint is None or node.type.driver is None:
        pytest.skip("mlx5_core is not loaded")
    names = {True: "the vendor's mlx5_core", False: "the kernel's mlx5_core"}
    confirm(names[node.type.driver.stack == DOCA], names["O" in taint], _FIX)


@pytest.mark.check("driver.modules")
@pytest.mark.applies.with_args(lambda site, node: node.type.modules)
def test_modules(host_files: Evidence, node: Node) -> None:
    for name, options in node.type.modules.items():
        confirm(
            f"{name} loaded", f"{name} {'loaded' if host_files.maybe_link(f'/sys/module/{name}') else 'absent'}", _FIX
        )
        for option, value in options.items():
            shown = running_option(host_files, name, option)
            if shown is not None and not same_option(shown, value):
                confirm(f"{name} {option}={value}", f"{name} {option}={shown}", _FIX)


@pytest.mark.check("driver.limits")
def test_slurmd_limits(host: Host, host_files: Evidence, node: Node) -> None:
    pid = host.run("pgrep --oldest --exact slurmd").stdout.strip()
    if not pid or node.type.driver is None:
        pytest.skip("slurmd does not run")
    limits = host_files.text(f"/proc/{pid}/limits")
    memlock = parse_process_limit(limits, "Max locked memory")
    confirm("unlimited locked memory", f"{'unlimited' if memlock == math.inf else memlock} locked memory", _FIX)
    if least := node.type.driver.open_files:
        confirm(f"{least} open files", f"{min(least, parse_process_limit(limits, 'Max open files'))} open files", _FIX)


@pytest.mark.check("driver.ipoib")
@pytest.mark.applies.with_args(lambda site, node: node.type.driver and node.type.driver.ipoib)
def test_ipoib(host_files: Evidence, nic_location: Location, site: Site, node: Node, nic: Nic) -> None:
    ipoib = node.type.driver.ipoib if node.type.driver else None
    if ipoib is None or site.fabrics[nic.fabric].kind != "infiniband":
        pytest.skip("the NIC is not on InfiniBand")
    confirm("an interface", "an interface" if nic_location.netdev else "none", _FIX)
    confirm(ipoib.mode, host_files.text(f"{INTERFACES}/{nic_location.netdev}/mode").strip(), _FIX)
    if ipoib.mtu:
        confirm(ipoib.mtu, host_files.integer(f"{INTERFACES}/{nic_location.netdev}/mtu"), _FIX)
