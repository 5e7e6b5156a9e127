---
roce_nics: {}
roce_now: "{{ roce_nics }}"
roce_interrupt: false
roce_resident_programs: []
roce_prune: false
