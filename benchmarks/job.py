"""A 64-node job in a 4,096-node RoCE site: from the store, and live with `--max-age`. It needs the lab's full level."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from benchmarks.live import TIMEOUT, clush, lab_of
from benchmarks.measure import FABRICOPS, Argv, Row, at_most, seconds, side_by_side, tenfold
from benchmarks.snapshots import snapshot_of, state_of

JOB = 64


def rows(scratch: Path) -> Iterator[Row]:
    sites = {nodes: snapshot_of(nodes, "roce")[0] for nodes in (4096, 410, JOB)}
    jobs: list[Argv] = [
        [
            FABRICOPS,
            "preflight",
            "--site",
            site,
            "--state-dir",
            state_of(nodes, scratch),
            "--nodes",
            f"gpu[00001-{JOB:05}]",
        ]
        for nodes, site in sites.items()
    ]
    large, tenth, own = side_by_side(*([*job, "--snapshot", "latest"] for job in jobs))
    work = f"A {JOB}-node job in a 4,096-node site, from the store, wall time"
    yield at_most(work, large.wall_s, own.wall_s, f"the same job in a {JOB}-node site", 2)
    yield tenfold("The same, in a site of 410 and of 4,096 nodes", large, tenth)
    with lab_of(scratch, JOB, "roce") as lab:
        [hosts] = lab.folder.glob("hosts.*")
        # No switch exists. Should one be asked for all the same, that ends on this machine.
        (nowhere := scratch / "switches.ini").write_text(
            "".join(f"[{role}]\n[{role}:vars]\nansible_host=127.0.0.1\nansible_port=1\n" for role in ("leaf", "spine"))
        )
        live = (
            [*job, "-i", site / "hosts.ini", "-i", hosts, "-i", nowhere, "--max-age", "52w", *TIMEOUT]
            for job, site in zip(jobs[:2], sites.values(), strict=False)
        )
        starting = [FABRICOPS, "preflight", "--help"]
        large, tenth, bare, start = side_by_side(*live, clush(lab, JOB), starting, runs=1)
    measured = f"{seconds(large.cpu_s)} against {seconds(bare.cpu_s)} and {seconds(start.cpu_s)} to start"
    measured += f": {(times := (large.cpu_s - start.cpu_s) / bare.cpu_s):.2f} times"
    yield Row(
        "The same live with `--max-age`, controller CPU", measured, "2 times `clush true`, plus start-up", times <= 2
    )
    yield tenfold("The same, in a site of 410 and of 4,096 nodes", large, tenth)
