---
argument_specs:
  main:
    short_description: Burn NIC firmware and set its named settings
    options:
      firmware_cards:
        description: >-
          The cards, each chosen by `pci`, `device`, `interface` or `description`, with `settings` by name.
          `burn: false` leaves a card's flash alone.
        type: list
        elements: dict
      firmware_boards:
        description: By PSID, the `version`, the `image` on the control host, its `sha256`, and `allow_downgrade`.
        type: dict
      firmware_install_tools:
        description: Install mstflint where neither it nor NVIDIA's MFT is present. By default, on a host with cards.
        type: bool
      firmware_reset:
        description: Reset the cards that have a change waiting, where that is safe. It interrupts jobs.
        type: bool
      firmware_reboot:
        description: Reboot once when a change still waits. It interrupts jobs.
        type: bool
