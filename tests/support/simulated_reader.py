"""The probe's reading of a subnet, with the real diagnostic tools against ibsim, and a count of their packets."""

from collections import Counter

from fabricops.infiniband.subnet import reads
from fabricops.probe.recorder import Recorder
from tests.support.sites import write_tree

PORT = "sys/class/infiniband/mlx5_0/ports/1"
NIC = {"name": "ib0", "device": "mlx5_0", "pci": None, "port": 1}


class SimulatedReader(Recorder):
    """A host on the simulator's `node`. `spoil(argv)` may return what a command is to give instead of its answer.

    With `count`, `packets` has how many each program sent, by libibumad's own trace.
    """

    def __init__(self, simulator, node, folder, files=None, spoil=lambda argv: None, count=False, timeout_s=300):
        gid = "fe80:0000:0000:0000:0000:0000:0000:0021\n"
        write_tree(folder, {f"{PORT}/state": "4: ACTIVE\n", f"{PORT}/gids/0": gid, **(files or {})})
        super().__init__("reader", timeout_s, str(folder), tools=str(folder))
        self._simulator, self._node, self._spoil, self._count = simulator, node, spoil, count
        self.ran, self.packets = [], Counter()

    def _execute(self, argv, timeout_s):
        self.ran.append(argv)
        if spoilt := self._spoil(argv):
            return spoilt
        status, stdout, stderr = self._simulator.run(self._node, [argv[0], *["-dd"] * self._count, *argv[5:]])
        if self._count:
            self.packets.update({argv[0]: stderr.count("umad_send: ")})
        return [status, stdout, "" if self._count else stderr]

    def read_subnet(self, **wanted):
        reads.read(self, [{"fabric": "compute", "nic": NIC, "switches": None, **wanted}])
        return self
