"""Small sysfs trees, written by hand after the kernel's drivers, for hardware that the lab does not build."""

import os


class Sysfs:
    def __init__(self, root):
        self.root = root
        self.functions = {}
        self.write("/proc", uptime="86400.00 86400.00")

    def write(self, folder, /, **files):
        for name, value in files.items():
            path = self.root / folder.lstrip("/") / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{value}\n")

    def link(self, path, target):
        path, target = (self.root / each.lstrip("/") for each in (path, target))
        for folder in (path.parent, target):
            folder.mkdir(parents=True, exist_ok=True)
        if not path.is_symlink():
            path.symlink_to(os.path.relpath(target, path.parent))

    def function(self, pci, driver="mlx5_core"):
        folder = f"/sys/devices/pci{pci[:7]}/{pci}"
        self.link(f"/sys/bus/pci/devices/{pci}", folder)
        self.link(f"{folder}/driver", f"/sys/bus/pci/drivers/{driver}")
        for end in ("max", "current"):
            self.write(folder, **{f"{end}_link_speed": "32.0 GT/s PCIe", f"{end}_link_width": 16})
        return folder

    def device(self, pci, name, *, driver="mlx5_core", ports=1, layer="Ethernet", verbs=True, **files):
        function = self.function(pci, driver)
        folder, number = f"{function}/infiniband/{name}", len(list(self.root.glob("sys/class/infiniband/*"))) + 1
        self.link(f"/sys/class/infiniband/{name}", folder)
        self.link(f"{folder}/device", function)
        guid = f"0200:0000:0000:{number:04x}"
        self.write(folder, **{"node_guid": guid, "node_desc": f"node1 {name}", "fw_ver": "28.43.1014", **files})
        for port in range(1, ports + 1):
            state = {
                "state": "4: ACTIVE",
                "phys_state": "5: LinkUp",
                "rate": "400 Gb/sec (4X NDR)",
                "link_layer": layer,
            }
            self.write(f"{folder}/ports/{port}", **state, **{"gids/0": f"fe80:0000:0000:0000:{guid}"})
        if verbs:
            self.write(f"{function}/infiniband_verbs/uverbs{number}", ibdev=name)
            self.write(f"{function}/infiniband_mad/umad{number}", ibdev=name)
            self.write("/dev/infiniband", **{f"uverbs{number}": "", f"umad{number}": "", "rdma_cm": ""})
        return folder

    def interface(self, pci, name, **files):
        self.functions[name] = function = self.function(pci)
        folder, index = f"{function}/net/{name}", len(self.functions)
        self.link(f"/sys/class/net/{name}", folder)
        self.link(f"{folder}/device", function)
        usual = {"dev_port": 0, "ifindex": index, "iflink": index, "operstate": "up", "speed": 400000, "mtu": 9000}
        self.write(folder, **usual | files)

    def nic(self, pci, device, interface, *, dev_port=0, **more):
        folder = self.device(pci, device, **more)
        self.interface(pci, interface, dev_port=dev_port)
        if more.get("layer", "Ethernet") == "Ethernet":
            self.write(f"{folder}/ports/1/gid_attrs/ndevs", **{"0": interface})

    def bond(self, name, *members, mode="802.3ad 4"):
        folder = f"/sys/devices/virtual/net/{name}"
        self.link(f"/sys/class/net/{name}", folder)
        self.write(folder, speed=400000 * len(members), operstate="up", mtu=9000)
        self.write(f"{folder}/bonding", mode=mode, slaves=" ".join(members), ad_aggregator=1)
        for member in members:
            own = f"{self.functions[member]}/net/{member}"
            self.link(f"{own}/master", folder)
            self.write(f"{own}/bonding_slave", mii_status="up", state="active", ad_aggregator_id=1)
            for gid in self.root.glob(f"{self.functions[member][1:]}/infiniband/*/ports/1/gid_attrs/ndevs/0"):
                gid.write_text(f"{name}\n")
