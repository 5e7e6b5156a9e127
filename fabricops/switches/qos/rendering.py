"""What `render` writes for switches: the commands that take each from its factory state to intent."""

from __future__ import annotations

from typing import Any

from fabricops.model.site import Site
from fabricops.switches.platform import platform_named
from fabricops.switches.qos.desired import desired_of
from fabricops.switches.qos.editing import edited
from fabricops.switches.reading import Configuration


def files(site: Site) -> dict[str, str]:
    found = {}
    for name, switch in site.switches.items():
        if switch.platform and (desired := desired_of(site.fabrics[switch.fabric], switch)):
            platform = platform_named(switch.platform)
            factory = Configuration(platform, platform.factory(switch))
            commands = platform.commands(factory.tree, edited(factory, switch, desired))
            found[f"switches/{name}.{platform.suffix}"] = platform.as_file(commands) + "\n"
    return found


def variables(site: Site) -> dict[str, dict[str, Any]]:
    """No role runs on a switch."""
    return {}
