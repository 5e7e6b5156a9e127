"""NIC vendors behind one interface: `table` says who made a NIC, and a module for each reads and sets its ports."""
