"""The servers that the lab can build. A node type names one under `lab_model`.

A host's state has the name as `model`, and the two fields as `nic_model` and `gpu_model`, which the parts go by.
"""

from __future__ import annotations

from typing import NamedTuple


class Model(NamedTuple):
    nic: str
    gpu: str


DEFAULT = "h100"
MODELS = {
    "h100": Model("connectx", "h100"),
    "b200": Model("connectx", "b200"),
    "gb300": Model("connectx", "gb300"),
    "mi300x-broadcom": Model("thor2", "mi300x"),
    "mi300x-pollara": Model("pollara", "mi300x"),
    "cloud-vm": Model("connectx-vf", "h100"),
}
