"""What the lab's Kubernetes is made of: its programs, its image, and the files of its hosts."""
