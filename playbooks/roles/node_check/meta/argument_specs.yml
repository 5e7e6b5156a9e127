---
argument_specs:
  main:
    short_description: Install the on-node checker, and the timer on Slurm's controller
    options:
      node_check_expectations:
        description: One line of JSON, as `fabricops render` writes it. Empty for a host that should have no checker.
        type: str
      node_check_program:
        description: The file node-check/program.zip of `fabricops render`, on the control host.
        type: str
      node_check_reports:
        description: Whether the node tells Slurm its verdicts.
        type: bool
      node_check_timer_interval_s:
        description: On Slurm's controller, how often nodes are drained and resumed; 0 elsewhere.
        type: int
      node_check_prune:
        description: Whether to remove the parts that this host should not have.
        type: bool
      node_check_in_image:
        description: Whether the host is an image's root, in which no unit is started or stopped.
        type: bool
