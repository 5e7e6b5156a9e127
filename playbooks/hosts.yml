---
# With the variables that `fabricops render` writes. No host is drained, rebooted or reset here; see docs/hosts.md.
- name: Configure drivers, firmware, RoCE and addresses
  hosts: all
  gather_facts: false
  roles:
    - {role: driver, tags: [driver]}
    - {role: firmware, tags: [firmware]}
    - {role: roce, tags: [roce]}
    - {role: addresses, tags: [addresses]}
