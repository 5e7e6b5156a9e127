---
- name: Write the units of {{ __node_check_unit.name }}
  ansible.builtin.template:
    src: "{{ __node_check_unit.name }}.{{ item }}.j2"
    dest: /etc/systemd/system/{{ __node_check_unit.name }}.{{ item }}
    mode: "0644"
  loop: [service, "{{ __node_check_unit.trigger }}"]
  register: __node_check_written

# `systemctl enable` would reload systemd, which can take their GPUs from running containers.
- name: Start it at every boot
  ansible.builtin.file:
    src: /etc/systemd/system/{{ __node_check_unit.name }}.{{ __node_check_unit.trigger }}
    dest: /etc/systemd/system/multi-user.target.wants/{{ __node_check_unit.name }}.{{ __node_check_unit.trigger }}
    state: link
    force: true
    follow: false

- name: Start it now
  ansible.builtin.systemd_service:
    name: "{{ __node_check_unit.name }}.{{ __node_check_unit.trigger }}"
    state: "{{ 'restarted' if __node_check_renew | bool else 'started' }}"
    daemon_reload: "{{ __node_check_renew }}"
  vars:
    __node_check_renew: "{{ __node_check_unit.trigger == 'timer' and __node_check_written is changed }}"
  when: not (node_check_in_image | bool or (ansible_check_mode and __node_check_written is changed))
