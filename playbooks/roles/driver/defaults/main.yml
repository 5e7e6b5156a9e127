---
driver_stack: ""
driver_version: ""
driver_repository: ""
driver_repository_folder: ""
driver_signing_key: ""
driver_profile: doca-ofed
driver_kernels: []
driver_modules: {}
driver_load: "{{ [] if driver_in_image | bool else driver_modules | list }}"
driver_open_files: 0
driver_slurmd_open_files: "{{ [driver_open_files | int, 131072] | max if driver_open_files | int else 0 }}"
driver_nics: []
driver_ipoib: {}
driver_parts: [packages, modules, limits, descriptions, ipoib]
driver_in_image: false
