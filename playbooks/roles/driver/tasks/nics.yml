---
- name: Set node descriptions and IPoIB interfaces
  infiniband_nics:
    nics: "{{ driver_nics }}"
    describe: "{{ 'descriptions' in driver_parts }}"
    ipoib: "{{ driver_ipoib if 'ipoib' in driver_parts else {} }}"
  when: not driver_in_image | bool

- name: Set IPoIB interfaces whenever they appear
  ansible.builtin.template:
    src: ipoib.rules.j2
    dest: /etc/udev/rules.d/90-fabricops-ipoib.rules
    mode: "0644"
  when: driver_ipoib | length > 0 and 'ipoib' in driver_parts
