"""The on-node checker: one file that holds the probe, the host checks, the engine and one node's expectations."""
