---
# One line of JSON, as `fabricops render` writes it. Empty for a host that should have no checker.
node_check_expectations: ""
# The file node-check/program.zip of `fabricops render`, on the control host.
node_check_program: "{{ inventory_dir }}/node-check/program.zip"
# Whether the node tells Slurm its verdicts.
node_check_reports: false
# On Slurm's controller, how often nodes are drained and resumed; 0 elsewhere.
node_check_timer_interval_s: 0
# Whether to remove the parts that this host should not have.
node_check_prune: false
# Whether the host is an image's root, in which no unit is started or stopped.
node_check_in_image: false
