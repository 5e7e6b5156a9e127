"""The RDMA stack, its modules, and the limits that jobs need."""
