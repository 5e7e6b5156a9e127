"""The GPUs of node types."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress

from fabricops.adopt.survey import Outlier, Survey, commonest, stem
from fabricops.hosts.pcie.tree import ACCELERATORS, AMD
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.snapshot import Snapshot


def add_gpus(survey: Survey, snapshot: Snapshot) -> None:
    """Hosts of one name, with the same NICs and model of GPU, get the count that most of them have.

    A GPU without a driver of its maker's, such as one that is passed to a guest, does not count.
    """
    nics = defaultdict(set)
    for end, nic in survey.nics.items():
        nics[end.device].add((nic.pci, nic.device))
    groups: dict[tuple[object, ...], dict[str, int]] = defaultdict(dict)
    for host in survey.settings:
        with suppress(Unreadable, Inapplicable):
            found = snapshot.evidence(host).note(ACCELERATORS)["gpus"]
            if models := [(gpu["vendor"], gpu.get("device")) for gpu in found if gpu["driver"] in ("nvidia", "amdgpu")]:
                groups[*commonest(models), stem(host), frozenset(nics[host])][host] = len(models)
    for (vendor, *_), counts in groups.items():
        usual = commonest(sorted(counts.values(), reverse=True))
        for host, count in counts.items():
            survey.settings[host] |= {"gpus": max(usual, count)} | ({"gpu_vendor": "amd"} if vendor == AMD else {})
            if count < usual:
                survey.outliers.append(Outlier("missing-gpu", host, f"has {count} GPUs, and most like it have {usual}"))
