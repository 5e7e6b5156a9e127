---
- name: Learn the platform
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution, python]
  when: ansible_facts.os_family is undefined or ansible_facts.python is undefined

- name: Require a supported platform
  ansible.builtin.fail:
    msg: The opensm role supports Debian, Ubuntu and the RHEL family, not {{ ansible_facts.distribution }}.
  when: ansible_facts.os_family not in ["Debian", "RedHat"]

- name: Install the packages
  ansible.builtin.include_tasks: "packages-{{ ansible_facts.os_family }}.yml"

- name: Require the declared build
  ansible.builtin.fail:
    msg: >-
      OpenSM {{ __opensm_version.stdout }} is installed, which is not the {{ opensm_build }} build.
      Give the host the right repository and replace the package, or correct `build` in intent.
  when:
    - __opensm_version.rc == 0
    - (__opensm_version.stdout is search(__opensm_nvidia_version)) != (opensm_build == "nvidia")

- name: Make the folder of the partition guard
  ansible.builtin.file:
    path: "{{ __opensm_guard | dirname }}"
    state: directory
    mode: "0755"

- name: Install the guard that keeps a broken partition file from a start or a reload
  ansible.builtin.copy:
    src: "{{ role_path }}/module_utils/opensm_partitions.py"
    dest: "{{ __opensm_guard }}"
    mode: "0644"
