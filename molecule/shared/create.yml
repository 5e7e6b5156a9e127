---
- name: Start a lab in factory state
  hosts: localhost
  gather_facts: false
  vars:
    lab: "{{ molecule_ephemeral_directory }}/lab"
    project: "{{ lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') }}"
    site: "{{ (project, lookup('ansible.builtin.env', 'LAB_SITE')) | path_join }}"
    level: "{{ lookup('ansible.builtin.env', 'LAB_LEVEL') or 'full' }}"
    boot: "{{ lookup('ansible.builtin.env', 'LAB_BOOT') }}"
    booting: "{{ ['--boot', boot] if boot else [] }}"
  tasks:
    - name: Boot the hosts
      ansible.builtin.command:
        argv: "{{ ['fabricops', 'lab', 'up', '--level', level, '--site', site, '--output', lab] + booting }}"
        creates: "{{ lab }}/hosts.yml"

    - name: Render the roles' variables beside the inventory
      ansible.builtin.command:
        argv: [fabricops, render, --site, "{{ lab }}", --output, "{{ lab }}"]
      changed_when: true
