---
__roce_program: /usr/local/sbin/fabricops-roce
__roce_settings: /etc/fabricops/roce.json
__roce_unit: /etc/systemd/system/fabricops-roce.service
__roce_enabled: /etc/systemd/system/multi-user.target.wants/fabricops-roce.service
__roce_rule: /etc/udev/rules.d/90-fabricops-roce.rules
__roce_sources: "{{ ['fabricops_roce.py'] + query('ansible.builtin.fileglob', role_path ~ '/files/modules/*') }}"
