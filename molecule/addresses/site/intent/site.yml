version: 1
fabrics:
  compute:
    kind: roce
    addresses:
      - {nodes: "gpu[001-002]", nics: [rail0], first: 198.18.0.1/31}
    switches:
      leaf01: {role: leaf, platform: cumulus, ports: 2, port_name: "swp{n}"}
    cabling:
      - rails: {nodes: "gpu[001-002]", leaves: leaf01}
node_types:
  gpu:
    nics:
      rail0: {pci: "0000:18:00.0", fabric: compute, rail: 0, subnet: "198.18.0.0/24", prefix_length: 31}
nodes:
  "gpu[001-002]": {type: gpu}
