---
- name: Find the host's Python
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", python]

- name: Install the program
  ansible.builtin.copy:
    content: "#!{{ ansible_facts.python.executable }} -I\n{{ lookup('ansible.builtin.file', 'fabricops_roce.py') }}\n"
    dest: "{{ __roce_program }}"
    mode: "0755"

- name: Set the ports now
  ansible.builtin.command:
    argv: >-
      {{ [__roce_program, '--settings', '-']
         + ([] if roce_interrupt | bool else ['--spare-jobs', '--resident'] + roce_resident_programs) }}
    stdin: "{{ {'version': 1, 'nics': roce_now} | to_json }}"
  register: __roce_set
  changed_when: "': changed' in __roce_set.stdout"
  when: roce_now | length > 0
