---
# gpu001 has netplan, and gpu002 NetworkManager.
ansible:
  env:
    LAB_LEVEL: routed
    LAB_SITE: molecule/addresses/site
    LAB_BOOT: gpu[001-002]
verifier:
  options:
    fabricops-only: addresses
