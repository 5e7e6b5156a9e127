"""The pytest plugin: runs each test once for every node, NIC or switch that it takes as a fixture.

`fabricops verify` loads it. By hand, or under Molecule:

    pytest -p fabricops.verify.plugin --fabricops-site DIR --pyargs fabricops.verify.suite
"""

from __future__ import annotations

import os
import pickle
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest
from testinfra.host import Host

from fabricops.hosts.nics.locate import Location, locate, selector
from fabricops.model.errors import FabricopsError
from fabricops.model.evidence import Evidence, Inapplicable
from fabricops.model.finding import Finding
from fabricops.model.sections.nodes import Nic, Node
from fabricops.model.sections.switch import Switch
from fabricops.model.site import Site
from fabricops.system.remote import shared_connections
from fabricops.verify.hosts import Hosts, files_of
from fabricops.verify.request import Request, request_for_folder
from fabricops.verify.results import Results

_MARKERS = (
    "area(name): the test confirms this area of `apply`, and runs under `--only name`",
    "check(id): report the test under this check's id, so that its waivers and its switch apply",
    "shared_checks: internal to the suite",
    "applies(function): run only for the nodes for which function(site, node) is true",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("fabricops")
    group.addoption("--fabricops-site", default=".", metavar="DIR", help="the site's folder")
    group.addoption("--fabricops-nodes", metavar="HOSTLIST", help="only these nodes")
    group.addoption("--fabricops-only", action="append", default=[], metavar="AREA", help="only this area's tests")
    group.addoption("--fabricops-request", metavar="FILE", help="internal to `fabricops verify`")


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    option = config.option
    if option.fabricops_request:
        request: Request = pickle.loads(Path(option.fabricops_request).read_bytes())
        config.pluginmanager.register(Results(request, Path(option.fabricops_request + ".results")))
    else:
        try:
            request = request_for_folder(
                Path(option.fabricops_site),
                option.fabricops_nodes,
                option.fabricops_only,
                os.environ.get("MOLECULE_INVENTORY_FILE"),
            )
        except FabricopsError as error:
            raise pytest.UsageError(str(error)) from None
    # Registered this late, its `host` replaces the one of testinfra's own plugin.
    config.pluginmanager.register(Fixtures(request))


class Fixtures:
    """`site`, `node`, `host`, `nic`, `rdma_device` and `switch` are public."""

    def __init__(self, request: Request) -> None:
        self._request = request

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        request, site, wanted = self._request, self._request.site, metafunc.fixturenames
        if "switch" in wanted:
            metafunc.parametrize("switch", request.switches, indirect=True)
        elif "node" in wanted:
            conditions = [mark.args[0] for mark in metafunc.definition.iter_markers("applies")]
            nodes = [name for name in request.nodes if all(holds(site, site.nodes[name]) for holds in conditions)]
            if "nic" in wanted:
                nics = [(name, nic) for name in nodes for nic in site.nodes[name].type.nics.values()]
                pairs = [(name, nic.name) for name, nic in nics if nic.fabric in request.scope.fabrics]
                metafunc.parametrize(("node", "nic"), pairs, ids=[":".join(pair) for pair in pairs], indirect=True)
            else:
                metafunc.parametrize("node", nodes, indirect=True)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Drop the tests that apply to nothing, and visit each host once."""
        place = {name: index for index, name in enumerate(self._request.nodes)}
        kept = []
        for item in items:
            parameters = item.callspec.params if hasattr(item, "callspec") else {}
            devices = [parameters[name] for name in ("node", "switch") if name in parameters]
            areas = {mark.args[0] for mark in item.iter_markers("area")}
            has_target = all(isinstance(name, str) for name in devices) if devices else self._request.first
            chosen = not self._request.only or bool(areas & set(self._request.only))
            if has_target and (self._request.shared if item.get_closest_marker("shared_checks") else chosen):
                kept.append((place.get(parameters.get("node", ""), -1), item))
        items[:] = [item for _, item in sorted(kept, key=lambda pair: pair[0])]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        return (yield from _skip_inapplicable())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        return (yield from _skip_inapplicable())

    @pytest.fixture(scope="session")
    def site(self) -> Site:
        """The whole intent."""
        return self._request.site

    @pytest.fixture(scope="session")
    def _hosts(self) -> Iterator[Hosts]:
        with shared_connections() as folder:
            yield Hosts(self._request, folder)

    @pytest.fixture
    def node(self, request: Any) -> Node:
        """The host's intent: `node.name`, `node.type.name`, `node.type.nics`."""
        return self._request.site.nodes[request.param]

    @pytest.fixture
    def nic(self, request: Any, node: Node) -> Nic:
        """Each NIC that intent gives the node: `nic.name`, `nic.fabric`, `nic.pci`, `nic.port`, `nic.rail`."""
        return node.type.nics[request.param]

    @pytest.fixture
    def switch(self, request: Any) -> Switch:
        """Each switch's intent."""
        return self._request.site.switches[request.param]

    @pytest.fixture
    def host(self, node: Node, _hosts: Hosts) -> Host:
        """The node as a testinfra host."""
        return _hosts.named(node.name)

    @pytest.fixture
    def shared_findings(self, _hosts: Hosts) -> Sequence[Finding]:
        from fabricops.verify.catalogue import live_findings  # only a pytest that is run by hand needs it

        return live_findings(self._request, _hosts.named)

    @pytest.fixture
    def host_files(self, host: Host) -> Evidence:
        return files_of(host)

    @pytest.fixture
    def nic_location(self, host_files: Evidence, nic: Nic) -> Location:
        found = locate(host_files, selector(nic))
        if found is None:
            pytest.skip("the NIC is missing, which nic.present reports")
        return found

    @pytest.fixture
    def rdma_device(self, nic_location: Location) -> str:
        """The NIC's present name on its host, such as `mlx5_0`."""
        return nic_location.device


def _skip_inapplicable() -> Generator[None, None, None]:
    try:
        return (yield)
    except Inapplicable as reason:
        pytest.skip(str(reason))
