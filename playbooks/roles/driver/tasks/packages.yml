---
- name: Check the kernel, and work out the packages by a dry run
  rdma_stack:
    step: resolve
    in_image: "{{ driver_in_image }}"
    stack: "{{ driver_stack }}"
    version: "{{ driver_version }}"
    repository: "{{ driver_repository }}"
    folder: "{{ driver_repository_folder }}"
    signing_key: "{{ driver_signing_key }}"
    profile: "{{ driver_profile }}"
    kernels: "{{ driver_kernels }}"
  register: __driver_resolved

- name: Install them with apt, starting and restarting no service
  ansible.builtin.apt:
    name: "{{ __driver_resolved.packages }}"
    install_recommends: false
    allow_downgrade: true
    allow_change_held_packages: true
    policy_rc_d: 101
  environment:
    NEEDRESTART_SUSPEND: "1"
  when: __driver_resolved.manager == 'apt' and __driver_resolved.packages | length > 0 and not ansible_check_mode

# On RHEL 8, Ansible's own dnf module moves to the system's Python 3.6, under which it cannot run.
- name: Install them with dnf # noqa: command-instead-of-module
  ansible.builtin.command:
    argv: "{{ ['dnf', 'install', '--assumeyes'] + __driver_resolved.dnf_options + __driver_resolved.packages }}"
  changed_when: true
  when: __driver_resolved.manager == 'dnf' and __driver_resolved.packages | length > 0 and not ansible_check_mode

- name: Hold them, and see that the next boot has their modules
  rdma_stack:
    step: finish
    in_image: "{{ driver_in_image }}"
    stack: "{{ driver_stack }}"
    version: "{{ driver_version }}"
    profile: "{{ driver_profile }}"
  register: __driver_finished
  when: not (ansible_check_mode and __driver_resolved is changed)

- name: Report whether a reboot is needed
  ansible.builtin.set_stats:
    per_host: true
    aggregate: false
    data:
      driver_reboot_required: "{{ __driver_finished.reboot_required | default(driver_stack != 'inbox') }}"
