"""Intent files to a Site."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from fabricops.intent.merge import read_intent
from fabricops.intent.schema import check_schema
from fabricops.intent.sections import fabrics, locations, nodes, policy, rollout, service
from fabricops.intent.source import Source
from fabricops.model.errors import IntentError
from fabricops.model.site import Site
from fabricops.system.discovery import modules_in

Rule = Callable[[Site, Source], None]


def load_site(
    folder: str | Path, more_rules: Iterable[Rule] = (), *, unwritten: Mapping[str, bytes] | None = None
) -> Site:
    """Read a site's intent. IntentError has every mistake at once; the Site has the warnings.

    `unwritten` has cable sheets, by name, to be tried in place of those in the folder.
    """
    source = read_intent(Path(folder).absolute())
    source.unwritten = unwritten or {}
    check_schema(source)
    site = _build(source)
    sections = modules_in("fabricops.intent.sections")
    for rule in (*(section.rules for section in sections if hasattr(section, "rules")), *more_rules):
        rule(site, source)
    if source.errors:
        raise IntentError(source.errors)
    return dataclasses.replace(site, warnings=tuple(sorted(set(source.warnings))))


def _build(source: Source) -> Site:
    data = source.data
    digest = hashlib.sha256(json.dumps(data, sort_keys=True).encode())
    types = {name: nodes.build_node_type(source, name, entry) for name, entry in data.get("node_types", {}).items()}
    every_node = nodes.build_nodes(source, types)
    built = {name: fabrics.build_fabric(source, name, every_node) for name in data.get("fabrics", {})}
    for name, fabric in built.items():
        if any("file" in rule or "netbox" in rule for rule in data["fabrics"][name].get("cabling", ())):
            digest.update(json.dumps(fabric.cables).encode())
        if fabric.addresses:
            digest.update(json.dumps(sorted(fabric.addresses.items())).encode())
    return Site(
        folder=str(source.folder),
        digest=digest.hexdigest(),
        fabrics=built,
        node_types=types,
        nodes={name: node for name, node in every_node.items() if name not in source.absent},
        absent=frozenset(source.absent),
        identities=policy.build_identities(source),
        gateways=policy.build_gateways(source),
        checks=data.get("checks", {}),
        waivers=policy.build_waivers(source),
        locations=locations.build_locations(source),
        rollout=rollout.build_rollout(source),
        out_of_service=service.build_out_of_service(source, built),
    )
