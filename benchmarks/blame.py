"""How well `bench pairs` names slow parts, in a seeded simulation: python -m benchmarks.blame [NODES ...]

A cluster has 8 rails on 64-port switches, 32 nodes to a leaf: two tiers up to 256 nodes, and three above. Half of the
trials are on a non-blocking tree with d-mod-k routes, half on a 2:1 oversubscribed one whose switches each spread
destinations in an order of their own. One trial in five has no fault; the others have up to 2% of the NICs and up to
two cables between switches at half speed. Flows share links max-min fairly, and each result has 3% of normal noise.
"""

from __future__ import annotations

import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.measure import Row
from fabricops.bench.layout import Floats, Layout, Port, Round, fair_shares, static_layout
from fabricops.bench.ledger import Ledger
from fabricops.bench.rounds import search
from fabricops.model.sections.cabling import Cable, End
from fabricops.topology.routes import Routes, Table

TRIALS = {64: 300, 128: 240, 256: 190, 512: 130, 1024: 70, 2048: 40, 4096: 30}
RAILS, RADIX, HALF, MOST_HOPS, RATE_GBPS = 8, 64, 32, 4, 400.0
NOISE, EFFICIENCY, SHARE = 0.03, 0.96, 0.85
NIC_ROUNDS, UPLINK_ROUNDS = 3, 6


def fat_tree(nodes: int, regular: bool) -> tuple[list[Port], Routes]:
    """Ports below 32 lead down, and the others up; a switch of the top tier has all of its ports down."""
    chance = np.random.default_rng(nodes)
    nics = np.arange(nodes * RAILS)
    leaves, uplinks = len(nics) // HALF, HALF if regular else HALF // 2
    ports = [Port(End(f"n{n % nodes}", f"r{n // nodes}"), f"leaf{n // HALF}", str(n // nodes), RATE_GBPS) for n in nics]
    cables = [Cable(port.end, End(port.leaf, str(n % HALF)), RATE_GBPS) for n, port in enumerate(ports)]
    tables: dict[str, Table] = {}

    def spread(ways: int, stride: int = 1) -> np.typing.NDArray[np.int64]:
        return (nics // stride if regular else chance.permutation(len(nics))) % ways

    def join(lower: str, up: int, upper: str, down: int) -> None:
        cables.append(Cable(End(lower, str(HALF + up)), End(upper, str(down)), RATE_GBPS))

    pod_size = leaves if leaves <= RADIX else HALF
    pods, links = leaves // pod_size, RADIX // leaves or 1
    for leaf in range(leaves):
        tables[f"leaf{leaf}"] = np.where(nics // HALF == leaf, nics % HALF, HALF + spread(uplinks)).astype(np.uint8)
        for up in range(uplinks):
            join(f"leaf{leaf}", up, f"spine{leaf // pod_size}-{up // links}", leaf % pod_size * links + up % links)
    pod_of, core_links = nics // HALF // pod_size, RADIX // pods
    for pod, spine in np.ndindex(pods, uplinks // links):
        down = nics // HALF % pod_size * links + spread(links)
        tables[f"spine{pod}-{spine}"] = np.where(pod_of == pod, down, HALF + spread(HALF, HALF)).astype(np.uint8)
        for up in range(HALF if pods > 1 else 0):
            core = f"core{spine}-{up // core_links}"
            join(f"spine{pod}-{spine}", up, core, pod * core_links + up % core_links)
            if core not in tables:
                tables[core] = (pod_of * core_links + spread(core_links, HALF)).astype(np.uint8)
    return ports, Routes(cables, tables, {port.end: [n] for n, port in enumerate(ports)})


def draw_faults(layout: Layout, chance: random.Random) -> set[int]:
    nics = len(layout.ports)
    if chance.random() < 0.2:
        return set()
    slow_nics = chance.sample(range(nics), chance.randint(0, nics * 2 // 100))
    return {*slow_nics, *chance.sample(range(nics, nics + len(layout.trunks)), chance.randint(0, 2))}


def fabric_with(layout: Layout, faults: set[int], seed: int, left: float = 0.5) -> Callable[[Round], Floats]:
    """The simulated fabric. It alone knows the faults, and gives away nothing but each flow's rate."""
    capacity, noise = layout.capacity * EFFICIENCY, np.random.default_rng(seed)
    capacity[[2 * part + side for part in faults for side in (0, 1)]] *= left
    return lambda round: fair_shares(round.channels, capacity) * noise.normal(1, NOISE, len(round.flows))


def score(method: str, kind: str, blamed: set[int], faults: set[int]) -> Counter[str]:
    counts = {"faults": len(faults), "found": len(blamed & faults), "wrong": len(blamed - faults)}
    return Counter({f"{method} {kind} {name}": count for name, count in counts.items()})


def accused(ledger: Ledger) -> tuple[set[int], set[int]]:
    """The parts that are blamed by name, and those that a failure lists among other suspects."""
    verdict = ledger.verdict()
    on_leaves = {nic for nic, port in enumerate(ledger.layout.ports) if port.leaf in verdict.leaves}
    return set(verdict.blamed), on_leaves.union(*verdict.sets, *verdict.pairs)


def adaptive_trial(layout: Layout, faults: set[int], seed: int) -> Counter[str]:
    """NICs are scored as blamed after 3 rounds and uplinks after 6. A wrong blame counts then or at the end."""
    ledger, nics = Ledger(layout, SHARE), set(range(len(layout.ports)))
    by_round: dict[int, set[int]] = {}
    for number in search(ledger, fabric_with(layout, faults, seed)):
        if number in (NIC_ROUNDS, UPLINK_ROUNDS):
            by_round[number] = set(ledger.verdict().blamed)
    blamed, suspected = accused(ledger)
    wrong = (blamed | suspected) - faults
    counts = score("bench", "nics", (by_round.get(NIC_ROUNDS, blamed) | wrong) & nics, faults & nics)
    counts += score("bench", "uplinks", (by_round.get(UPLINK_ROUNDS, blamed) | wrong) - nics, faults - nics)
    return counts + Counter({"trials": 1, "sound": int(not faults), f"took {len(ledger.rounds)}": 1})


class AllPairs:
    """The rounds of an all-pairs test, in a seeded order. Each route within a rail is looked up once."""

    def __init__(self, layout: Layout, nodes: int) -> None:
        self.layout, self.nodes = layout, nodes
        self.steps = [1, *random.Random(nodes).sample(range(2, nodes), nodes - 2)]
        # The trunks' channels, by sending leaf and receiving node.
        self.paths = np.full((len(layout.groups), nodes, MOST_HOPS), layout.padding, np.intp)
        for leaf, node in np.ndindex(self.paths.shape[:2]):
            path = layout.between(leaf * HALF, leaf * HALF // nodes * nodes + node) or ()
            self.paths[leaf, node, : len(path)] = path

    def rounds(self) -> Iterator[Round]:
        senders = np.arange(len(self.layout.ports))
        for step in self.steps:
            node = (senders + step) % self.nodes
            receivers = senders - senders % self.nodes + node
            channels = np.column_stack([2 * senders, 2 * receivers + 1, self.paths[senders // HALF, node]])
            flows = list(zip(senders.tolist(), receivers.tolist(), strict=True))
            yield Round(flows, channels, fair_shares(channels, self.layout.capacity))

    def can_name(self, part: int) -> bool:
        """Not a trunk that no route crosses, nor one that carries just the same routes as another."""
        return part < len(self.layout.ports) or any(self._stands_out(2 * part + side) for side in (0, 1))

    def _stands_out(self, channel: int) -> bool:
        crossing = (self.paths == channel).any(axis=2)
        others = set(self.paths[crossing][:1].ravel().tolist()) - {channel, self.layout.padding}
        return crossing.any() and not any(np.array_equal((self.paths == each).any(axis=2), crossing) for each in others)


def all_pairs_trial(all_pairs: AllPairs, faults: set[int], seed: int) -> Counter[str]:
    """The same inference over the all-pairs rounds, without the retest.

    It is stopped once it has named just the faults that it ever can, which can only flatter it.
    """
    layout, within_reach = all_pairs.layout, set(filter(all_pairs.can_name, faults))
    ledger, measure, nics = Ledger(layout, SHARE), fabric_with(layout, faults, seed), set(range(len(layout.ports)))
    for number, round in enumerate(all_pairs.rounds(), start=1):
        ledger.record(round, measure(round))
        if number.bit_count() == 1 and number >= 4:
            ledger.reconsider()
            if ledger.named.keys() == within_reach:
                break
    ledger.reconsider()
    named = set(ledger.named)
    return score("all", "nics", named & nics, faults & nics) + score("all", "uplinks", named - nics, faults - nics)


def simulate(nodes: int, trials: int, *, with_all_pairs: bool = True) -> Counter[str]:
    total: Counter[str] = Counter()
    for regular in (True, False):
        layout = static_layout(*fat_tree(nodes, regular))
        all_pairs = AllPairs(layout, nodes) if with_all_pairs else None
        for trial in range(regular, trials, 2):
            seed = nodes * 1000 + trial
            faults = draw_faults(layout, random.Random(seed))
            total += adaptive_trial(layout, faults, seed)
            if all_pairs:
                total += all_pairs_trial(all_pairs, faults, seed)
    return total


def meets_targets(total: Counter[str], kind: str) -> bool:
    faults, found, wrong = (total[f"bench {kind} {name}"] for name in ("faults", "found", "wrong"))
    return faults > 0 and found >= 0.99 * faults and wrong <= 0.01 * (found + wrong)


def rows(scratch: Path) -> Iterator[Row]:
    for nodes, trials in TRIALS.items():
        total = simulate(nodes, trials, with_all_pairs=False)
        for kind, name, rounds in (("nics", "NICs", NIC_ROUNDS), ("uplinks", "uplinks", UPLINK_ROUNDS)):
            faults, found, wrong = (total[f"bench {kind} {count}"] for count in ("faults", "found", "wrong"))
            work = f"`bench pairs`, simulated: {name} of {nodes:,} nodes in {rounds} rounds, {trials} trials"
            measured = f"{found:,} of {faults:,} found, {wrong} wrong"
            yield Row(work, measured, "99% found, at most 1% wrong", meets_targets(total, kind))


def main() -> None:
    print("| Nodes | Trials (sound) | Method | Rounds | NICs found | Wrong | Uplinks found | Wrong |")
    print("|---|---|---|---|---|---|---|---|")
    for nodes in map(int, sys.argv[1:] or TRIALS):
        total = simulate(nodes, TRIALS[nodes])
        took = sorted(int(key.split()[1]) for key in total if key.startswith("took"))
        rows = (("bench", "`bench pairs`", f"{took[0]}-{took[-1]}"), ("all", "all pairs", f"{nodes - 1:,}"))
        for method, name, rounds in rows:
            cells = [f"{nodes:,}", f"{total['trials']} ({total['sound']})", name, rounds]
            for key in (f"{method} nics", f"{method} uplinks"):
                cells += [f"{total[f'{key} found']:,} of {total[f'{key} faults']:,}", str(total[f"{key} wrong"])]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
