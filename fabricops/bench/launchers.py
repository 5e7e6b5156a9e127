"""The command lines that start one program on many nodes, each node with its own job settings."""

from __future__ import annotations

import math
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fabricops.bench.idle import JOB_NAME
from fabricops.schedulers.slurm import Slurm

SRUN, MPIRUN = "srun", "mpirun"
_WAIT_FOR_NODES_S = 60


class Placement(NamedTuple):
    """`settings` has each node's environment. With `gpus`, every rank takes one. `job` is the allocation to run in."""

    settings: Mapping[str, Mapping[str, str]]
    ranks_per_node: int
    gpus: int
    deadline_s: float
    job: str | None = None
    slurm_partition: str | None = None


def _alike(placement: Placement) -> dict[tuple[str, ...], list[str]]:
    groups = defaultdict(list)
    for node, settings in placement.settings.items():
        groups[tuple(f"{name}={value}" for name, value in settings.items())].append(node)
    return groups


def mpirun(placement: Placement, argv: Sequence[str]) -> list[str]:
    """For Open MPI, on the first node. Ranks are not bound: one core is too little for NCCL's threads."""
    ranks = placement.ranks_per_node
    words = [MPIRUN, "--allow-run-as-root", "--bind-to", "none"]
    limit = ["timeout", "-k", "5", f"{placement.deadline_s:g}"]
    for number, (settings, nodes) in enumerate(_alike(placement).items()):
        words += [":"] * bool(number) + ["-H", ",".join(f"{node}:{ranks}" for node in nodes)]
        words += ["-np", str(ranks * len(nodes)), "-x", "PATH", "-x", "LD_LIBRARY_PATH"]
        # In one word, since mpirun takes any ":" among a program's arguments for its own.
        words += ["env", *settings, *limit, "sh", "-c", f"exec {shlex.join(argv)}"]
    return words


def in_slurms_terms(placement: Placement, slurm: Slurm) -> Placement:
    """With Slurm's names for the nodes. Left to itself, srun looks for them in the default partition alone."""
    partition = None if placement.job else slurm.partition_of(placement.settings)
    settings = {slurm.own_name(node): values for node, values in placement.settings.items()}
    return placement._replace(settings=settings, slurm_partition=partition)


def srun(placement: Placement, argv: Sequence[str]) -> list[str]:
    """Outside an allocation it takes the nodes for itself, or fails if it cannot have them within a minute."""
    nodes = list(placement.settings)
    words = [SRUN, f"--job-name={JOB_NAME}", f"--nodelist={','.join(nodes)}", f"--nodes={len(nodes)}"]
    words += [f"--ntasks={len(nodes) * placement.ranks_per_node}", f"--ntasks-per-node={placement.ranks_per_node}"]
    words += ["--kill-on-bad-exit=1", "--cpu-bind=none", f"--time={math.ceil(placement.deadline_s / 60)}"]
    if placement.job:
        words += [f"--jobid={placement.job}", "--overlap", "--whole"]
    else:
        words += ["--exclusive", f"--immediate={_WAIT_FOR_NODES_S}"]
        words += [f"--partition={placement.slurm_partition}"] * bool(placement.slurm_partition)
        words += [f"--gpus-per-node={placement.gpus}"] * bool(placement.gpus)
    cases = [
        f"{'|'.join(map(shlex.quote, group))}) export {shlex.join(settings)};;"
        for settings, group in _alike(placement).items()
    ]
    return [*words, "sh", "-c", f'case "$SLURMD_NODENAME" in {" ".join(cases)} esac; exec "$@"', JOB_NAME, *argv]
