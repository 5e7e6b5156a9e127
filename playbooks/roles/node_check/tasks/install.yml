---
- name: Find the host's Python
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", python]

- name: Make its folders
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    mode: "0755"
  loop:
    - "{{ __node_check_folder }}/parts"
    - /var/lib/fabricops
  register: __node_check_folders

- name: Write this host's expectations
  ansible.builtin.copy:
    content: |
      #!{{ ansible_facts.python.executable }} -IS
      {{ node_check_expectations }}
    dest: "{{ __node_check_folder }}/parts/1-expectations"
    mode: "0644"

- name: Copy the program
  ansible.builtin.copy:
    src: "{{ node_check_program }}"
    dest: "{{ __node_check_folder }}/parts/2-program"
    mode: "0644"

- name: Join the two, and replace the checker in one step
  ansible.builtin.assemble:
    src: "{{ __node_check_folder }}/parts"
    regexp: '^[12]-[a-z]+$'
    dest: "{{ __node_check_file }}"
    mode: "0755"
  when: not (ansible_check_mode and __node_check_folders is changed)  # there are no parts to join yet

- name: Give Slurm names to run it by
  ansible.builtin.file:
    src: "{{ __node_check_file }}"
    dest: "{{ __node_check_folder }}/{{ item }}"
    state: link
    force: true
    follow: false
  loop: [prolog, health]

- name: Compile it, so that no job waits for that
  ansible.builtin.command:
    argv: ["{{ __node_check_file }}", --help]
  register: __node_check_usage
  changed_when: false
  failed_when: not __node_check_usage.stdout.startswith('usage:')
  when: not ansible_check_mode
