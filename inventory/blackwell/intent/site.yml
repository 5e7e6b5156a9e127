# An HGX B200 on NDR, and a GB300 compute tray on XDR. `lab_model` tells the lab what to build; real hosts need none.
version: 1

node_types:
  b200:
    lab_model: b200
    gpus: 8
    gpudirect: dmabuf
    driver: {stack: inbox, managed: false, ipoib: {mode: datagram}}
    nics:                           # the four ConnectX functions that manage its NVSwitches are not declared
      rail0: {pci: "0000:18:00.0", fabric: ndr, rail: 0}
      rail1: {pci: "0000:40:00.0", fabric: ndr, rail: 1}
      rail2: {pci: "0000:4f:00.0", fabric: ndr, rail: 2}
      rail3: {pci: "0000:5e:00.0", fabric: ndr, rail: 3}
      rail4: {pci: "0000:9a:00.0", fabric: ndr, rail: 4}
      rail5: {pci: "0000:c0:00.0", fabric: ndr, rail: 5}
      rail6: {pci: "0000:ce:00.0", fabric: ndr, rail: 6}
      rail7: {pci: "0000:dc:00.0", fabric: ndr, rail: 7}
  gb300:
    lab_model: gb300
    gpus: 4
    gpudirect: dmabuf               # Data Direct works by DMA-BUF alone
    nics:                           # each is one port of 800 Gb/s, whatever its planes
      rail0: {pci: "0000:03:00.0", fabric: xdr, rail: 0}
      rail1: {pci: "0002:03:00.0", fabric: xdr, rail: 1}
      rail2: {pci: "0010:03:00.0", fabric: xdr, rail: 2}
      rail3: {pci: "0012:03:00.0", fabric: xdr, rail: 3}

nodes:
  "hgx[1-2]": {type: b200}
  "tray[1-2]": {type: gb300}

fabrics:
  ndr: {kind: infiniband, rate_gbps: 400}
  xdr: {kind: infiniband, rate_gbps: 800}
