---
- name: Copy the images
  ansible.builtin.copy:
    src: "{{ item.value.image }}"
    dest: /var/cache/fabricops/firmware/{{ item.key }}/
    mode: "0644"
    directory_mode: "0755"
  loop: "{{ firmware_boards | dict2items }}"
  loop_control:
    label: "{{ item.key }}"

- name: Verify, burn and configure
  nic_firmware:
    cards: "{{ firmware_cards }}"
    boards: "{{ firmware_boards }}"
    images: /var/cache/fabricops/firmware
    reset: "{{ firmware_reset }}"
  register: __firmware_result

- name: Report whether a reboot is needed
  ansible.builtin.set_stats:
    per_host: true
    aggregate: false
    data:
      firmware_reboot_required: "{{ __firmware_result.reboot_required }}"
      firmware_no_reset: "{{ __firmware_result.no_reset }}"

- name: Activate by one reboot
  when: firmware_reboot | bool and __firmware_result.reboot_required
  block:
    - name: Reboot
      ansible.builtin.reboot:

    - name: Read the running firmware back
      nic_firmware:
        cards: "{{ firmware_cards }}"
        boards: "{{ firmware_boards }}"
        images: /var/cache/fabricops/firmware
      when: not ansible_check_mode
