"""A fabric as labels of Kubernetes nodes, by which a scheduler keeps a job's pods close together."""

from __future__ import annotations

import hashlib
import shlex

from fabricops.topology.slurm import LeafGroups

_LEVELS = ("fabricops/leaf", "fabricops/spine", "fabricops/core")
_LONGEST_VALUE = 63
_START = """#!/bin/sh
# Written by `fabricops topology export`. Arguments, such as --context=NAME, are passed on to kubectl.
status=0
"""


def label_script(groups: LeafGroups) -> str:
    """Every node gets every level, as schedulers require: where the tree is lower, its top stands for those above."""
    lines = []
    for path, nodes in groups:
        switches = (path[0], path[:2][-1], path[:3][-1])
        labels = [f"{key}={_value(name)}" for key, name in zip(_LEVELS, switches)]
        words = shlex.join([*(node.lower() for node in nodes), *labels])
        lines.append(f'kubectl "$@" label --overwrite nodes -- {words} || status=1\n')
    return _START + "".join(lines) + "exit $status\n"


def _value(name: str) -> str:
    """A name that has to be cut gets a checksum, so that two switches stay two."""
    kept = name[:_LONGEST_VALUE].strip("-_.")
    if kept == name:
        return name
    return f"{kept[: _LONGEST_VALUE - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}".lstrip("-")
