---
argument_specs:
  main:
    short_description: Install the RDMA stack and what goes with it, without reloading a driver or rebooting
    options:
      driver_stack:
        description: The stack. When it is empty, the role does nothing.
        type: str
        choices: ["", inbox, doca-ofed]
      driver_version:
        description: The exact version, which is then held.
        type: str
      driver_repository:
        description: DOCA's repository or a mirror, up to the folder that holds the versions.
        type: str
      driver_repository_folder:
        description: The folder below the version, such as `ubuntu22.04/x86_64`, where the host's own is not right.
        type: str
      driver_signing_key:
        description: The address of the repository's key, or `none`.
        type: str
      driver_profile:
        description: The DOCA package that is installed.
        type: str
      driver_kernels:
        description: Shell patterns. On another kernel, running or next to boot, the role changes nothing.
        type: list
        elements: str
      driver_modules:
        description: The options of each module that is loaded at boot.
        type: dict
      driver_load:
        description: The modules that are loaded now. By default, all of `driver_modules`.
        type: list
        elements: str
      driver_open_files:
        description: The limit on open files for logins; 0 leaves it alone.
        type: int
      driver_slurmd_open_files:
        description: The same for slurmd. By default it is no lower than that of Slurm's own unit.
        type: int
      driver_nics:
        description: The InfiniBand NICs, each chosen by `pci`, `device` or `description`.
        type: list
        elements: dict
      driver_ipoib:
        description: The `mode` and the `mtu` of their IPoIB interfaces.
        type: dict
      driver_parts:
        description: Which of `packages`, `modules`, `limits`, `descriptions` and `ipoib` to see to. By default, all.
        type: list
        elements: str
      driver_in_image:
        description: The host is an image's root. Modules are built for its newest kernel, and nothing is loaded or set now.
        type: bool
