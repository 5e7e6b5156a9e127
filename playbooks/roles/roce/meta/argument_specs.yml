---
argument_specs:
  main:
    short_description: Set and persist the settings of RoCE ports
    options:
      roce_nics:
        description: What is set at every boot, by NIC, as `nics` in schemas/host-roce.json.
        type: dict
        default: {}
      roce_now:
        description: What is set now, in the same form. By default, all of `roce_nics`.
        type: dict
      roce_interrupt:
        description: Make a change that restarts the link or lowers the MTU, even of a NIC that a program has open.
        type: bool
        default: false
      roce_resident_programs:
        description: Programs that always have a NIC open, and so do not count for `roce_interrupt`.
        type: list
        elements: str
        default: []
      roce_prune:
        description: With no `roce_nics`, remove the service and its files.
        type: bool
        default: false
