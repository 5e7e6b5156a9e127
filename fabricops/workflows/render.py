"""`render`."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import Any

import yaml

from fabricops.engine.features import renderers
from fabricops.engine.scope import select
from fabricops.jobs.settings import as_script, intended_settings
from fabricops.model.site import Site
from fabricops.system.files import write_atomically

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


def render_site(site: Site, folder: Path) -> list[str]:
    """Write the files, all rendered before the first is written, and return their paths within `folder`."""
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
    for host, values in variables.items():
        files[f"host_vars/{host}.yml"] = yaml.dump(values, Dumper=_Dumper, explicit_start=True, sort_keys=False)
    for name, text in files.items():
        write_atomically(folder / name, text)
    return sorted(files)
