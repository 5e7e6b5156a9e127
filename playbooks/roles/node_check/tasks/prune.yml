---
- name: Look for the units that are not wanted
  ansible.builtin.stat:
    path: /etc/systemd/system/{{ item.name }}.{{ item.trigger }}
  loop: "{{ __node_check_units | rejectattr('wanted') }}"
  register: __node_check_found

- name: Stop them
  ansible.builtin.systemd_service:
    name: "{{ item.name }}.{{ item.trigger }}"
    state: stopped
  loop: "{{ __node_check_found.results | selectattr('stat.exists') | map(attribute='item') }}"
  when: not node_check_in_image | bool

- name: Remove them
  ansible.builtin.file:
    path: /etc/systemd/system/{{ item.1 | format(name=item.0.name, trigger=item.0.trigger) }}
    state: absent
  loop: "{{ __node_check_units | rejectattr('wanted') | product(__node_check_unit_files) }}"
  vars:
    __node_check_unit_files:
      - multi-user.target.wants/%(name)s.%(trigger)s
      - "%(name)s.%(trigger)s"
      - "%(name)s.service"

- name: Remove the checker
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - "{{ __node_check_file }}"
    - /usr/local/sbin/.fabricops-check.compiled
    - "{{ __node_check_folder }}/parts"
    - "{{ __node_check_folder }}/prolog"
    - "{{ __node_check_folder }}/health"
  when: node_check_expectations | length == 0
