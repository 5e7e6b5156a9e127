---
- name: Look for mstflint and for MFT
  ansible.builtin.shell: PATH="$PATH:/usr/local/sbin:/usr/sbin"; command -v mstflint || command -v flint || command -v apt-get || true
  register: __firmware_found
  changed_when: __firmware_found.stdout == ''  # under --check, the task that runs dnf is skipped
  check_mode: false

- name: Install mstflint with apt
  ansible.builtin.apt:
    name: mstflint
    install_recommends: false
    cache_valid_time: 3600
  when: __firmware_found.stdout.endswith('/apt-get')

# On RHEL 8, Ansible's own dnf module moves to the system's Python 3.6, under which it cannot run.
- name: Install mstflint with dnf # noqa: command-instead-of-module
  ansible.builtin.command:
    argv: [dnf, install, --assumeyes, mstflint]
  changed_when: true
  when: __firmware_found.stdout == ''
