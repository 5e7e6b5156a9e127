---
- name: Look for the packages # noqa: command-instead-of-module
  ansible.builtin.command:
    argv: "{{ ['rpm', '--query', '--whatprovides'] + __opensm_packages }}"
  register: __opensm_present
  changed_when: __opensm_present.rc != 0
  failed_when: false
  check_mode: false

# On RHEL 8, Ansible's own dnf module moves to the system's Python 3.6, under which it cannot run.
- name: Install the packages # noqa: command-instead-of-module no-handler
  ansible.builtin.command:
    argv: "{{ ['dnf', 'install', '--assumeyes'] + __opensm_packages }}"
  changed_when: true
  when: __opensm_present is changed

- name: Read the package's version # noqa: command-instead-of-module
  ansible.builtin.command:
    argv: [rpm, --query, --queryformat, "%{VERSION}-%{RELEASE}", opensm]
  register: __opensm_version
  changed_when: false
  failed_when: __opensm_version.rc != 0 and not ansible_check_mode
  check_mode: false
