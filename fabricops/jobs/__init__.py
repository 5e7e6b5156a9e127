"""What a job needs of its nodes: settings, processes and fitness."""
