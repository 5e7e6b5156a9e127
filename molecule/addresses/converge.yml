---
- name: Converge
  hosts: all
  gather_facts: false
  roles: [addresses]
