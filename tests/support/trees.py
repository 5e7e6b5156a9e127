"""Fat trees of any size, as intent and as the capture that `ibnetdiscover` would make of them."""

from collections import defaultdict
from dataclasses import dataclass, field

from fabricops.workflows.preflight import Job, preflight
from fabricops.workflows.workspace import Workspace
from tests.support.sites import write_tree

_WIDTHS = {400: "4xNDR", 200: "2xNDR", 100: "1xNDR"}


@dataclass
class Tree:
    """`pods` of `groups` of `nodes`, each group with a leaf for each rail. With `cores` it has three tiers.

    Every second group is cabled as the mirror image of the first. With `split`, a NIC has half a port.
    """

    pods: int = 1
    groups: int = 2
    nodes: int = 2
    rails: int = 2
    spines: int = 2
    links: int = 2
    cores: int = 0
    split: bool = False
    cables: list = field(default_factory=list)

    def __post_init__(self):
        self.leaves_of, self.pod_of, used = {}, {}, defaultdict(int)

        def port(switch):
            used[switch] += 1
            return switch, used[switch]

        for pod in range(self.pods):
            spines = [f"spine{pod}-{number}" for number in range(self.spines)]
            for group in range(pod * self.groups, (pod + 1) * self.groups):
                order = slice(None, None, -1 if group % 2 else 1)
                leaves = [f"leaf{group}-{rail}" for rail in range(self.rails)]
                self.pod_of |= dict.fromkeys(leaves, pod)
                for node in [f"gpu{group * self.nodes + number:04}" for number in range(self.nodes)][order]:
                    self.leaves_of[node] = leaves
                    rate = 200 if self.split else 400
                    self.cables += [((node, f"mlx5_{rail}"), port(leaf), rate) for rail, leaf in enumerate(leaves)]
                self.cables += [(port(a), port(b), 400) for a in leaves for b in spines[order] * self.links]
            for number, spine in enumerate(spines):
                cores = [f"core{number}-{each}" for each in range(self.cores)]
                self.cables += [(port(spine), port(core), 400) for core in cores * self.links]
        self.switches = dict(used)
        self.uplinks = [cable for cable in self.cables if cable[0][0] in self.switches]

    def at(self, switch):
        """A switch's cables to other switches."""
        return [cable for cable in self.uplinks if switch in (cable[0][0], cable[1][0])]

    def write_intent(self, folder, more="", fabric=""):
        roles = {name: name.rstrip("0123456789-") for name in self.switches}
        switches = ", ".join(f"{name}: {{role: {role}, ports: 64}}" for name, role in roles.items())
        nics = ", ".join(f"mlx5_{n}: {{device: mlx5_{n}, fabric: compute, rail: {n}}}" for n in range(self.rails))
        intent = f"""version: 1
fabrics: {{compute: {{kind: infiniband, switches: {{{switches}}}, cabling: [{{file: cables.csv}}], {fabric}}}}}
node_types: {{gpu: {{nics: {{{nics}}}}}}}
nodes: {{"gpu[0000-{len(self.leaves_of) - 1:04}]": {{type: gpu}}}}
"""
        rows = "".join(f"{a[0]},{a[1]},{b[0]},{b[1]},{rate}\n" for a, b, rate in self.cables)
        sheet = "a_device,a_port,b_device,b_port,rate_gbps\n" + rows
        return write_tree(folder, {"intent/site.yml": intent + more, "intent/cables.csv": sheet})

    def capture(self, rates):
        """`rates` gives some cables another rate; at 0 a cable is out. A switch without links is not listed."""
        guids, blocks = defaultdict(lambda: 0x1000 + 2 * len(guids)), defaultdict(list)

        def device(end):
            name = end[0] if end[0] in self.switches else " ".join(end)
            return ("S", guids[name], name, end[1]) if name in self.switches else ("H", guids[name], name, 1)

        for cable in self.cables:
            rate = rates.get(cable, cable[2])
            for near, far in ((cable[0], cable[1]), (cable[1], cable[0])) if rate else ():
                (kind, guid, name, port), (far_kind, far_guid, far_name, far_port) = device(near), device(far)
                line = f'[{port}] "{far_kind}-{far_guid:016x}"[{far_port}] # "{far_name}" lid 1 {_WIDTHS[rate]}'
                head = f'{"Switch 64" if kind == "S" else "Ca 1"} "{kind}-{guid:016x}" # "{name}" lid 1'
                blocks[head].append(line)
        return "".join("\n".join([head, *lines, "", ""]) for head, lines in blocks.items())

    def workspace(self, folder, rates, **options):
        (folder / "capture.txt").write_text(self.capture(rates))
        return Workspace(folder, files=[folder / "capture.txt"], **options)

    def preflight(self, folder, rates, need=None, **options):
        return preflight(self.workspace(folder, rates, **options), Job(need=need))


def out(cables):
    return dict.fromkeys(cables, 0)
