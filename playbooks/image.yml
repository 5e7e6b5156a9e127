---
# With an inventory images/NAME.yml that `fabricops render` writes, and `-e image_root=DIR`; see docs/images.md.
- name: Put the driver, the RoCE service and the checker into an image
  hosts: all
  gather_facts: false
  vars:
    ansible_remote_tmp: /tmp
    node_check_program: "{{ inventory_dir }}/../node-check/program.zip"
  pre_tasks:
    - name: Refuse an inventory of running hosts
      ansible.builtin.assert:
        that: driver_in_image | default(false) | bool
        fail_msg: this is no image, so give -i one of the files images/NAME.yml that `fabricops render` writes
        quiet: true
  roles:
    - driver
    - firmware
    - roce
    - node_check
