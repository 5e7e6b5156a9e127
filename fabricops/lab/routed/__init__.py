"""The routed level: switches that run FRR in namespaces, and hosts with netplan or NetworkManager."""
