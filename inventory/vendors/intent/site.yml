# One node of each kind that the lab can build, with four rails in place of eight to keep it quick.
version: 1

node_types:
  h100:                             # ConnectX-7 on InfiniBand
    lab_model: h100
    gpus: 4
    gpudirect: dmabuf
    firmware:
      boards: {MT_0000000838: {version: "28.41.1000"}}
    nics:
      rail0: {pci: "0000:18:00.0", fabric: infiniband, rail: 0}
      rail1: {pci: "0000:40:00.0", fabric: infiniband, rail: 1}
      rail2: {pci: "0000:9a:00.0", fabric: infiniband, rail: 2}
      rail3: {pci: "0000:c0:00.0", fabric: infiniband, rail: 3}
  mi300x-broadcom:                  # Thor 2, with a bond of one card's two ports for storage
    lab_model: mi300x-broadcom
    gpus: 4
    gpudirect: dmabuf
    firmware:                       # a card without a board_id goes by its PCI ids
      boards: {"14e4:1760": {version: "231.2.63.0"}}
    nics:
      rail0: {pci: "0000:18:00.0", fabric: ethernet, rail: 0, subnet: "198.18.0.0/24"}
      rail1: {pci: "0000:40:00.0", fabric: ethernet, rail: 1, subnet: "198.18.1.0/24"}
      rail2: {pci: "0000:9a:00.0", fabric: ethernet, rail: 2, subnet: "198.18.2.0/24"}
      rail3: {pci: "0000:c0:00.0", fabric: ethernet, rail: 3, subnet: "198.18.3.0/24"}
      storage0: {pci: "0000:5e:00.0", fabric: ethernet, rate_gbps: 200}
      storage1: {pci: "0000:5e:00.1", fabric: ethernet, rate_gbps: 200}
    bonds:
      bond0: {members: [storage0, storage1]}
  mi300x-pollara:
    lab_model: mi300x-pollara
    gpus: 4
    gpudirect: dmabuf
    firmware:
      boards: {"1dd8:1002": {version: "1.117.1-a-63"}}
    nics:
      rail0: {pci: "0000:18:00.0", fabric: ethernet, rail: 0, subnet: "198.18.0.0/24"}
      rail1: {pci: "0000:40:00.0", fabric: ethernet, rail: 1, subnet: "198.18.1.0/24"}
      rail2: {pci: "0000:9a:00.0", fabric: ethernet, rail: 2, subnet: "198.18.2.0/24"}
      rail3: {pci: "0000:c0:00.0", fabric: ethernet, rail: 3, subnet: "198.18.3.0/24"}
  cloud-vm:                         # InfiniBand virtual functions, each in a PCI domain of its own
    lab_model: cloud-vm
    platform: vm
    gpus: 4
    gpudirect: dmabuf
    nics:
      rail0: {pci: "0101:00:00.0", fabric: cloud, rail: 0}
      rail1: {pci: "0102:00:00.0", fabric: cloud, rail: 1}
      rail2: {pci: "0103:00:00.0", fabric: cloud, rail: 2}
      rail3: {pci: "0104:00:00.0", fabric: cloud, rail: 3}

nodes:
  h100-1: {type: h100}
  thor1: {type: mi300x-broadcom}
  pollara1: {type: mi300x-pollara}
  vm1: {type: cloud-vm}

fabrics:
  infiniband: {kind: infiniband, rate_gbps: 400}
  cloud: {kind: infiniband, rate_gbps: 400}
  ethernet:
    kind: roce
    rate_gbps: 400
    mtu: 9000
    qos: {mode: lossless, dscp: 26, priority: 3, bandwidth_percent: 90}
