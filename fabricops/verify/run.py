"""Running the suite and the site's own tests, in as many pytest processes as the hosts are worth."""

from __future__ import annotations

import math
import os
import pickle
import shlex
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fabricops.model.errors import FabricopsError
from fabricops.model.finding import Finding, Status, Subject
from fabricops.model.inventory import Inventory
from fabricops.model.scope import Scope
from fabricops.model.site import Site
from fabricops.system.process import ProcessError, run
from fabricops.system.remote import shared_connections
from fabricops.verify.catalogue import live_findings
from fabricops.verify.ids import SUITE, id_of
from fabricops.verify.request import COMMAND_TIMEOUT_S, Request
from fabricops.verify.verdicts import Verdicts

_NODES_PER_PROCESS = 4
_COMMANDS_PER_DEADLINE = 10


def run_suite(
    site: Site,
    inventory: Inventory,
    scope: Scope,
    only: Sequence[str] = (),
    timeout_s: float = COMMAND_TIMEOUT_S,
    *,
    shared: bool = True,
) -> Verdicts:
    """`timeout_s` is the deadline of each command on a host. Without `shared`, the checks of `drift` are left out.

    Those checks run in this process, which has their code and the switches' passwords already. The suite's other tests
    are about nodes, so a run over switches alone starts no pytest unless the site has tests of its own.
    """
    whole = Request(site, inventory, scope.nodes, scope.switches, scope, tuple(only), timeout_s, shared=False)
    least = int(Path(site.folder, "checks").is_dir())
    count = max(least, min(math.ceil(len(scope.nodes) / _NODES_PER_PROCESS), 4 * (os.cpu_count() or 1), 64))
    requests = [
        whole._replace(nodes=scope.nodes[index::count], switches=scope.switches[index::count], first=index == 0)
        for index in range(count)
    ]
    with ThreadPoolExecutor(count or 1) as pool:
        parts = pool.map(_run_one, requests)
        verdicts = _shared(whole) if shared else Verdicts([], [])
        return verdicts._replace(tests=[*verdicts.tests, *(finding for part in parts for finding in part)])


def _shared(request: Request) -> Verdicts:
    from fabricops.verify.hosts import Hosts  # testinfra is slow to import

    try:
        with shared_connections() as sockets:
            return Verdicts(list(live_findings(request, Hosts(request, sockets).named)), [])
    except FabricopsError as error:
        check = id_of(SUITE / "test_intent.py", "test_shared_checks")
        return Verdicts([], [Finding(check, Status.UNKNOWN, Subject(), evidence=str(error))])


def _run_one(request: Request) -> list[Finding]:
    own = Path(request.site.folder, "checks")
    folders = [SUITE, *([own.resolve()] if own.is_dir() else [])]
    with tempfile.TemporaryDirectory(prefix="fabricops-") as private:
        file, settings = Path(private, "request"), Path(private, "pytest.ini")
        file.write_bytes(pickle.dumps(request))
        # A site's tests may import the modules beside them; nothing else in its folder may stand in for a library.
        settings.write_text(f"[pytest]\npythonpath = {shlex.quote(str(own.resolve()))}\n")
        argv = [sys.executable, "-P", "-m", "pytest", "-c", str(settings), "-q", "--tb=line", "--import-mode=importlib"]
        argv += ["-p", "no:cacheprovider", "-p", "fabricops.verify.plugin", f"--fabricops-request={file}"]
        argv += ["--rootdir=/", f"--confcutdir={folders[-1]}", "--continue-on-collection-errors", *map(str, folders)]
        devices = len(request.nodes) + len(request.switches) + 1
        try:
            output = run(
                argv,
                timeout_s=max(request.timeout_s, 30) * _COMMANDS_PER_DEADLINE * devices,
                env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", "PYTEST_PLUGINS": ""},
                cwd=request.site.folder,
            )
            said = (output.stderr.strip() or output.stdout.strip()).rpartition("\n")[2]
        except ProcessError as error:
            said = str(error)
        results = Path(f"{file}.results")
        if results.exists():
            findings: list[Finding] = pickle.loads(results.read_bytes())
            return findings
    evidence = f"pytest did not finish: {said}"
    return [
        Finding("verify.suite", Status.UNKNOWN, Subject(device=name), evidence=evidence, affects=(name,))
        for name in (*request.nodes, *request.switches)
    ]
