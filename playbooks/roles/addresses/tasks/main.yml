---
- name: Give the NICs their addresses
  rail_addresses:
    nics: "{{ addresses_nics }}"
    manager: "{{ addresses_manager }}"
    now: "{{ addresses_now | default(omit) }}"
    interrupt: "{{ addresses_interrupt }}"
    patience_s: "{{ addresses_patience_s }}"
    run: "{{ addresses_run }}"
  when: addresses_nics | length > 0
