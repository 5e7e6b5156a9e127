---
argument_specs:
  main:
    short_description: Give NICs their addresses, routes and source rules
    options:
      addresses_nics:
        description: By name, how to find each NIC, and its `address`, `table`, and perhaps `gateway` and `subnet`.
        type: dict
        default: {}
      addresses_manager:
        description: What keeps the addresses. With `auto`, whichever the host runs.
        type: str
        choices: [auto, netplan, networkmanager]
        default: auto
      addresses_now:
        description: The NICs to configure at once. By default, those whose address or routes differ.
        type: list
        elements: str
      addresses_interrupt:
        description: Configure even a NIC that has an address, which breaks its connections.
        type: bool
        default: false
      addresses_patience_s:
        description: How long a gateway has to answer before everything is put back.
        type: int
        default: 15
      addresses_run:
        description: A name for this change, by which `restore` knows it.
        type: str
        default: ""
  restore:
    short_description: Put back what one change replaced
    options:
      addresses_run:
        description: The name of the change. Nothing happens if the host's last change had another.
        type: str
        default: ""
