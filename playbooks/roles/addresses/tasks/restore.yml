---
- name: Put back the earlier addresses
  rail_addresses:
    restore: true
    run: "{{ addresses_run }}"
