"""OpenSM's files, and the variables of the opensm role."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from fabricops.infiniband.opensm import settings
from fabricops.infiniband.opensm.opensm_conf import with_options
from fabricops.infiniband.opensm.partitions_conf import format_rules
from fabricops.infiniband.opensm.reads import service_name
from fabricops.model.errors import InputError
from fabricops.model.sections.subnet import Manager, SubnetManager
from fabricops.model.site import Fabric, Site


def instance(site: Site, fabric: Fabric, section: SubnetManager, manager: Manager) -> dict[str, Any]:
    """One entry of `opensm_instances`. A partition that cannot be written is left out, so the role leaves it be."""
    entry: dict[str, Any] = {
        "service": service_name(site, fabric.name, manager.host),
        "standby": manager != section.managers[0],
        "options": settings.wanted_options(site, fabric, section, manager),
    }
    if fabric.traffic_classes is not None:
        entry["reset_options"] = list(settings.QOS_OVERRIDES)
    if section.keys:
        entry["key_variables"] = dict(section.keys)
    if section.roots:
        entry["root_guids"] = [f"{guid:#018x}" for guid in settings.root_guids(site, section).values() if guid]
    if fabric.partitions is not None:
        entry["partitions"] = format_rules(settings.writable_rules(site, fabric))
    return entry


def _instances(site: Site) -> Iterator[tuple[str, SubnetManager, dict[str, Any]]]:
    for fabric in site.fabrics.values():
        section = fabric.subnet_manager
        if section is not None and section.managed and section.managers:
            _require_identities(site, fabric, section)
            yield from ((one.host, section, instance(site, fabric, section, one)) for one in section.managers)


def _require_identities(site: Site, fabric: Fabric, section: SubnetManager) -> None:
    needs = {f"the partition {each.name}": settings.unidentified(site, each) for each in settings.partitions_of(fabric)}
    needs["opensm.conf"] = [one.host for one in section.managers if f"{one.host}:{one.nic}" not in site.identities]
    needs["the root GUID file"] = [name for name, guid in settings.root_guids(site, section).items() if not guid]
    blocked = [what for what, devices in needs.items() if devices]
    if blocked:
        reason = settings.lacking_identities(device for devices in needs.values() for device in devices)
        raise InputError(f"on {fabric.name}, {', '.join(blocked)} cannot be rendered, because {reason}")


def variables(site: Site) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for host, section, entry in _instances(site):
        own = found.setdefault(host, {"opensm_build": section.build, "opensm_instances": []})
        own["opensm_instances"].append(entry)
    return found


def files(site: Site) -> dict[str, str]:
    """Each manager's files as a new Debian host gets them."""
    found = {}
    for host, section, entry in _instances(site):
        service = entry["service"]
        suffix = service.removeprefix("opensm")
        options = {**entry["options"], **{key: f"<the value of {name}>" for key, name in section.keys.items()}}
        options.setdefault("log_file", f"/var/log/{service}.log")
        options["partition_config_file"] = f"/etc/opensm/partitions{suffix}.conf"
        if "partitions" in entry:
            found[f"opensm/{host}/partitions{suffix}.conf"] = entry["partitions"]
        if section.roots:
            options["root_guid_file"] = f"/etc/opensm/root-guids{suffix}.conf"
            found[f"opensm/{host}/root-guids{suffix}.conf"] = "".join(f"{guid}\n" for guid in entry["root_guids"])
        found[f"opensm/{host}/{service}.conf"] = with_options("", options)
    return found
