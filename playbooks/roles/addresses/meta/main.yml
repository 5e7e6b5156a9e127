---
galaxy_info:
  author: fabricops
  description: Gives RDMA NICs their addresses, routes and source rules, through netplan or NetworkManager.
  license: see the project
  min_ansible_version: "2.18"
dependencies: []
