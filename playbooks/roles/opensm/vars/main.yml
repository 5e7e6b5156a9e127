---
__opensm_packages: [opensm, infiniband-diags]
__opensm_guard: /usr/local/libexec/opensm-check-partitions
# The RHEL family's package keeps its files in /etc/rdma. Debian's, and NVIDIA's on any platform, use /etc/opensm.
__opensm_config_dir: >-
  {{ '/etc/rdma' if ansible_facts.os_family == 'RedHat' and opensm_build == 'upstream' else '/etc/opensm' }}
# Upstream's releases are numbered 3.x, and NVIDIA's from 4 on.
__opensm_nvidia_version: 'MLNX|^([0-9]+:)?([4-9]|[1-9][0-9])[.]'
