---
- name: Write the modules' files, rebuild the initramfs for new options, and load what is missing
  kernel_modules:
    modules: "{{ driver_modules }}"
    in_image: "{{ driver_in_image }}"
    load: "{{ [] if __driver_finished.reboot_required | default(false) else driver_load }}"
