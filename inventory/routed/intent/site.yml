version: 1

fabrics:
  compute:
    kind: roce
    rate_gbps: 400
    mtu: 9000
    qos: {mode: lossless, dscp: 26, priority: 3}
    routing: {protocol: bgp, load_balancing: ecmp}

    addresses:                      # gpu001 gets 198.18.0.1 and 198.18.1.1, gpu002 198.18.0.3 and 198.18.1.3, and so on
      - {nodes: "gpu[001-004]", nics: [rail0, rail1], first: 198.18.0.1/31, nic_step: 256}

    switches:
      "leaf[01-03]": {role: leaf, platform: cumulus, ports: 8, port_name: "swp{n}"}
      leaf04: {role: leaf, platform: sonic, ports: 8, port_name: "Ethernet{n}", port_start: 0, port_step: 8}
      spine01: {role: spine, platform: cumulus, ports: 8, port_name: "swp{n}"}
      spine02: {role: spine, platform: sonic, ports: 8, port_name: "Ethernet{n}", port_start: 0, port_step: 8}

    cabling:
      - rails: {nodes: "gpu[001-002]", leaves: "leaf[01-02]"}
      - rails: {nodes: "gpu[003-004]", leaves: "leaf[03-04]"}
      - uplinks: {lower: "leaf[01-04]", upper: "spine[01-02]", links: 2, lower_first_port: 5, upper_first_port: 1}

node_types:
  gpu:
    nics:
      rail0: {pci: "0000:18:00.0", fabric: compute, rail: 0, subnet: "198.18.0.0/24", prefix_length: 31}
      rail1: {pci: "0000:40:00.0", fabric: compute, rail: 1, subnet: "198.18.1.0/24", prefix_length: 31}

nodes:
  "gpu[001-004]": {type: gpu}

rollout: {canary: 0, batch: "100%"}   # a practice site runs no jobs
