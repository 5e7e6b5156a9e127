"""Reading hosts: one probe each, with the readings that the domains ask for."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from types import ModuleType
from typing import Any

from fabricops.collect.again import dropped
from fabricops.collect.script import probe_script, read_answer
from fabricops.collect.ssh import Command, python_argv, run_commands
from fabricops.engine.features import reading_modules
from fabricops.intent.inventory import read_variables
from fabricops.model.errors import InputError
from fabricops.model.evidence import Output
from fabricops.model.hostlist import compress, expand
from fabricops.model.inventory import Inventory
from fabricops.model.progress import Progress
from fabricops.model.scope import Scope
from fabricops.model.site import Site
from fabricops.model.snapshot import Snapshot
from fabricops.system.ssh import host_argv, with_unused_secrets

Readings = list[tuple[str, Any]]
Records = dict[str, dict[str, Any]]
# Another way to the hosts: it takes the probe's request for each, and tells the answers of those that it can reach.
Transport = Callable[[Mapping[str, Mapping[str, Any]], Callable[[str, Output], None]], None]

# The probe stops early enough to send what it has.
_PROBE_SHARE = 0.75
_FALLBACK_ROUNDS = 3
_OF_SUBNETS = ("fabricops.infiniband.subnet.reads", "fabricops.infiniband.opensm.reads")


def readings_by_host(site: Site, scope: Scope, *, subnets: bool = True) -> dict[str, Readings]:
    """What to read on each host: the scope's nodes, and others that hold evidence about them, such as managers."""
    return _by_host(scope, {module.__name__: module.requests(site, scope) for module in _modules(subnets)})


def _modules(subnets: bool) -> list[ModuleType]:
    return [module for module in reading_modules() if subnets or module.__name__ not in _OF_SUBNETS]


def _by_host(scope: Scope, requests: Mapping[str, Mapping[str, Any]]) -> dict[str, Readings]:
    readings: dict[str, Readings] = defaultdict(list)
    for module, by_host in requests.items():
        for host, parameters in by_host.items():
            if not scope.local or host in scope.nodes:
                readings[host].append((module, parameters))
    return readings


def collect_hosts(
    site: Site,
    inventory: Inventory,
    scope: Scope,
    timeout_s: float,
    progress: Progress,
    through: Transport | None = None,
    *,
    subnets: bool = True,
) -> Records:
    """Without `subnets`, no host is asked about a subnet or its managers."""
    readings = readings_by_host(site, scope, subnets=subnets)
    records = probe_hosts(site, inventory, readings, timeout_s, progress, through)
    once_more = {host: readings[host] for host in dropped(records)}
    records |= probe_hosts(site, inventory, once_more, timeout_s, progress, through)
    so_far = Snapshot(0, records)
    modules = [module for module in _modules(subnets) if hasattr(module, "fallback")]
    for _ in range(_FALLBACK_ROUNDS):
        again = _by_host(scope, {module.__name__: module.fallback(site, scope, so_far) for module in modules})
        if not again:
            break
        for host, record in probe_hosts(site, inventory, again, timeout_s, progress, through).items():
            held = records.get(host)
            if held is None or "error" in held:
                records[host] = record
            else:
                held |= {key: held[key] | part for key, part in record.items() if isinstance(part, dict)}
    return records


def probe_hosts(
    site: Site,
    inventory: Inventory,
    readings: Mapping[str, Readings],
    timeout_s: float,
    progress: Progress,
    through: Transport | None = None,
) -> Records:
    """Each host's record. One that does not answer has only an `error`."""
    if not readings:
        return {}
    require_hosts(inventory, readings)
    readings = _with_secrets(inventory, readings)
    requests = {}
    for host, wanted in readings.items():
        connection = inventory.connections[host]
        folders = {"root": connection.root, "tools": connection.tools}
        requests[host] = {"timeout_s": timeout_s * _PROBE_SHARE, "readings": wanted, **folders}
    records: Records = {}

    def done(host: str, output: Output) -> None:
        record = records[host] = read_answer(output)
        if "error" in record:
            record["error"] = with_unused_secrets(inventory.connections[host], record["error"])
        progress.advance()

    progress.start("Reading hosts", len(requests))
    try:
        if through:
            through(requests, done)
        elif site.gateways and inventory.sources:
            _through_gateways(site, inventory, requests, timeout_s, done, progress)
        jobs = {}
        for host in (host for host in requests if host not in records):
            connection = inventory.connections[host]
            argv = host_argv(connection, python_argv(connection), timeout_s)
            jobs[host] = Command(argv, partial(probe_script, requests[host]))
        run_commands(jobs, timeout_s, done)
    finally:
        progress.finish()
    return {host: records[host] for host in readings}


def _through_gateways(
    site: Site,
    inventory: Inventory,
    requests: Mapping[str, Mapping[str, Any]],
    timeout_s: float,
    done: Callable[[str, Output], None],
    progress: Progress,
) -> None:
    """Read the hosts that have gateways. One with a request of its own, as a manager has, is read directly."""
    from fabricops.collect.gateways import Batch, run_through_gateways

    batches = []
    for pattern, nodes in site.gateways.items():
        gateways = expand(pattern)
        require_hosts(inventory, gateways)
        alike = defaultdict(list)
        for host in nodes:
            if host in requests and not inventory.connections[host].local and not requests[host]["root"]:
                alike[json.dumps(requests[host])].append(host)
        batches += [Batch(hosts, gateways, probe_script(requests[hosts[0]])) for hosts in alike.values() if hosts[1:]]
    run_through_gateways(batches, inventory.connections, timeout_s, done, progress.say)


def require_hosts(inventory: Inventory, hosts: Iterable[str]) -> None:
    if missing := [host for host in hosts if host not in inventory.connections]:
        raise InputError(f"the inventory lacks {compress(missing)}: add it, or mark it `state: absent` in intent")


def _secrets_in(value: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(value, (dict, list, tuple)) and id(value) not in seen:
        seen.add(id(value))
        if isinstance(value, dict) and value.keys() == {"secret"}:
            yield value["secret"]
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _secrets_in(inner, seen)


def _filled(value: Any, secrets: Mapping[str, Any]) -> Any:
    if isinstance(value, dict):
        is_secret = value.keys() == {"secret"}
        return secrets.get(value["secret"]) if is_secret else {key: _filled(v, secrets) for key, v in value.items()}
    return [_filled(inner, secrets) for inner in value] if isinstance(value, (list, tuple)) else value


def _with_secrets(inventory: Inventory, readings: Mapping[str, Readings]) -> Mapping[str, Readings]:
    """Replace each `{"secret": NAME}` with that inventory variable, or with None where it is not defined."""
    found: dict[int, set[str]] = {}  # most hosts share their parameters
    names: dict[str, set[str]] = defaultdict(set)
    for host, wanted in readings.items():
        for _, parameters in wanted:
            if id(parameters) not in found:
                found[id(parameters)] = set(_secrets_in(parameters, set()))
            if found[id(parameters)]:
                names[host] |= found[id(parameters)]
    values = read_variables(inventory, names, set().union(*names.values())) if inventory.sources else {}
    return {**readings, **{host: _filled(readings[host], values.get(host, {})) for host in names}}
