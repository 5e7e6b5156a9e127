"""`render`."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import yaml

from fabricops.engine.features import renderers
from fabricops.engine.scope import select
from fabricops.hosts.images import image_variables, types_by_image
from fabricops.intent.inventory import devices_of, find_sources, load_inventory
from fabricops.jobs.settings import as_script, intended_settings
from fabricops.model.errors import InputError
from fabricops.model.site import Site
from fabricops.node_check.build import Expectations
from fabricops.system.files import read_text
from fabricops.system.own_files import OwnFiles
from fabricops.workflows.workspace import Workspace

_RECORD = ".fabricops-rendered.json"
_ROLES = ("driver_", "firmware_", "roce_", "opensm_", "node_check_")
_ADVICE = "choose another folder, or move a host's own variables into the folder host_vars/HOST/"
_JOB_HEADER = "# From intent alone. `fabricops preflight --env-dir` adds the device names and P_Key index of the day.\n"


class _Dumper(yaml.SafeDumper):
    """Writes text that Ansible would take for a template as `!unsafe`, and writes no aliases."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        unsafe = any(mark in text for mark in ("{{", "{%", "{#"))
        tag = "!unsafe" if unsafe else "tag:yaml.org,2002:str"
        return self.represent_scalar(tag, text, style="|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def render_site(site: Site, folder: Path, listed: Mapping[str, str] | None = None) -> list[str]:
    """Write the files, all rendered before the first is written, and return their paths within `folder`.

    `listed` has the inventory's names for the hosts, after which their variables are named.
    """
    files: dict[str, str | bytes] = {}
    variables: dict[str, dict[str, Any]] = defaultdict(dict)
    for renderer in renderers():
        files |= renderer.files(site)
        for host, values in renderer.variables(site).items():
            variables[host] |= values
    scope = select(site)
    for node in site.nodes.values():
        if settings := intended_settings(site, scope, node):
            files[f"job/{node.name}.env"] = _JOB_HEADER + as_script(settings)
    files |= _image_inventories(site)
    record = folder / _RECORD
    own, unlisted = OwnFiles(record), {}
    for host, values in variables.items():
        name = _variables_file(folder, (listed or {}).get(host, host))
        files[name], unlisted[name] = _dumped(values), values.keys()
    contents = {
        name: text.encode("utf-8", "replace") if isinstance(text, str) else text for name, text in files.items()
    }
    # An earlier release kept no record. Its variables are told by their form, and its other files by their company.
    earlier = set() if record.exists() else {name for name, keys in unlisted.items() if _is_dump(folder / name, keys)}
    own.replace(contents, lambda name: name in earlier or bool(earlier and name not in unlisted), _ADVICE)
    return sorted(files)


def _image_inventories(site: Site) -> dict[str, str]:
    """For playbooks/image.yml: an inventory for each image, whose one host is the image."""
    files = {}
    for image, kinds in types_by_image(site).items():
        values = image_variables(site, kinds) | Expectations(site).image_variables(image)
        host = {"ansible_connection": "fabricops_image", **values}
        files[f"images/{image}.yml"] = _dumped({"all": {"hosts": {f"image-{image}": host}}})
    return files


def inventory_names(workspace: Workspace) -> dict[str, str]:
    """What Ansible calls each device. `render` needs no inventory, so one that cannot be read is no obstacle."""
    with contextlib.suppress(InputError):
        if sources := find_sources(workspace.folder, workspace.inventory_sources):
            devices = devices_of(workspace.site)
            inventory = load_inventory(workspace.folder, sources, names_only=True, devices=devices)
            return {name: inventory.listed(name) for name in devices}
    return {}


def _dumped(values: Mapping[str, Any]) -> str:
    return yaml.dump(values, Dumper=_Dumper, explicit_start=True, sort_keys=False)


def _variables_file(folder: Path, host: str) -> str:
    """Of a host's folder and its files in host_vars, Ansible reads only the first that it finds."""
    place = folder / "host_vars" / host
    if place.is_dir():
        return f"host_vars/{host}/fabricops.yml"
    for other in (f"{place}{suffix}" for suffix in ("", ".yaml", ".json")):
        if Path(other).exists():
            raise InputError(
                f"{other} is yours, and Ansible would read only it or ours. Nothing was written: {_ADVICE}"
            )
    return f"host_vars/{host}.yml"


def _is_dump(path: Path, keys: Collection[str]) -> bool:
    with contextlib.suppress(InputError, yaml.YAMLError):
        text = read_text(path)
        values = yaml.safe_load(text.replace("!unsafe ", ""))
        of_roles = isinstance(values, dict) and all(str(key).startswith(_ROLES) for key in values)
        return of_roles and (not values or not values.keys().isdisjoint(keys)) and text == _dumped(values)
    return False
