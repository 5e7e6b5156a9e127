"""What runs beside the hosts, such as switches and Slurm. Each module may have these functions of the lab:

prepare(lab)   before any host starts: may fill `lab.shared`, rewrite the lab's copy of intent, or save `binds`:
               where booted hosts are to see some files of this machine
start(lab)     once the hosts are up: returns inventory variables by device, or None; starts `lab.processes`
sync(lab)      after the cables or a host have changed

`hosts(site)` names further hosts that the service needs.
"""
