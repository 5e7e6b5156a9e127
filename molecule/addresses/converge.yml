---
- name: Converge
  ansible.builtin.import_playbook: ../../playbooks/hosts.yml
