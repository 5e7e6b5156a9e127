---
addresses_nics: {}
addresses_manager: auto
addresses_interrupt: false
addresses_patience_s: 15
addresses_run: ""
