"""The on-node checker under Kubernetes: the manifests, and the program that their pods run."""
