---
- name: Set the ports now, and install the program
  roce_ports:
    path: "{{ __roce_program }}"
    sources: "{{ dict(__roce_sources | map('basename') | zip(query('ansible.builtin.file', *__roce_sources))) }}"
    now: "{{ roce_now }}"
    kept: "{{ roce_nics }}"
    interrupt: "{{ roce_interrupt }}"
    resident: "{{ roce_resident_programs }}"
