"""The programs that hand out nodes: taking a node out of service, and asking what runs on it."""
