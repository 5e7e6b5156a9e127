"""From a configuration to the nearest one that meets intent."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import NamedTuple

from fabricops.model.sections.switch import Switch
from fabricops.switches.changing import described
from fabricops.switches.platform import Edit, Platform, SwitchError, Tree, parsing
from fabricops.switches.qos.desired import Desired, Values, differences, marking
from fabricops.switches.reading import Configuration
from fabricops.switches.trees import drop

# Mending one port may change a map that all of them share.
_PASSES = 5


class QosGoal(NamedTuple):
    switch: Switch
    desired: Mapping[str, Desired]

    def edited(self, running: Configuration) -> Tree:
        return edited(running, self.switch, self.desired)

    def differences(self, configuration: Configuration) -> dict[str, Values]:
        return differences(configuration, self.desired)


def edited(running: Configuration, switch: Switch, desired: Mapping[str, Desired]) -> Tree:
    """Raises SwitchError where the platform's edits do not get there."""
    platform, tree = running.platform, copy.deepcopy(running.tree)
    left = differences(running, desired)
    for _ in range(_PASSES):
        if not left:
            break
        with parsing("the configuration"):
            _edit(platform, tree, switch, desired, left)
        left = differences(Configuration(platform, tree), desired)
    if left:
        raise SwitchError(f"fabricops cannot mend this, so change it by hand: {described(left)}")
    while unused := platform.qos.unused(tree):
        for keys in unused:
            drop(tree, *keys)
    return tree


def _edit(
    platform: Platform, tree: Tree, switch: Switch, desired: Mapping[str, Desired], left: Mapping[str, Values]
) -> None:
    groups: dict[tuple[Desired, frozenset[str]], list[str]] = {}
    for port, values in left.items():
        if "mtu" in values:
            platform.qos.set_mtu(tree, port)
        groups.setdefault((desired[port], frozenset(values) - {"mtu"}), []).append(port)
    for (want, found), ports in groups.items():
        # The groups before this one may have mended what all ports share.
        still = differences(Configuration(platform, tree), dict.fromkeys(ports, want))
        settings = found & {setting for values in still.values() for setting in values}
        if want.qos and settings:
            edit = Edit(ports, want.qos, marking(want.qos, platform), want.cable_length_m, settings)
            platform.qos.edit(tree, edit, switch)
