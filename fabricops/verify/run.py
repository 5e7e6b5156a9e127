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

from fabricops.model.finding import Finding, Status, Subject
from fabricops.model.inventory import Inventory
from fabricops.model.scope import Scope
from fabricops.model.site import Site
from fabricops.system.process import ProcessError, run
from fabricops.verify.ids import SUITE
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
    """`timeout_s` is the deadline of each command on a host. Without `shared`, the checks of `drift` are left out."""
    count = max(1, min(math.ceil(len(scope.nodes) / _NODES_PER_PROCESS), 4 * (os.cpu_count() or 1), 64))
    requests = [
        Request(
            site,
            inventory,
            scope.nodes[index::count],
            scope.switches[index::count],
            scope,
            tuple(only),
            timeout_s,
            first=index == 0,
            shared=shared,
        )
        for index in range(count)
    ]
    with ThreadPoolExecutor(count) as pool:
        parts = list(pool.map(_run_one, requests))
    return Verdicts(parts[0].shared, [finding for part in parts for finding in part.tests])


def _run_one(request: Request) -> Verdicts:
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
            verdicts: Verdicts = pickle.loads(results.read_bytes())
            return verdicts
    evidence = f"pytest did not finish: {said}"
    return Verdicts(
        [],
        [
            Finding("verify.suite", Status.UNKNOWN, Subject(device=name), evidence=evidence, affects=(name,))
            for name in (*request.nodes, *request.switches)
        ],
    )
