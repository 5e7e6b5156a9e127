"""A host's NICs: finding them, their identity and their links."""
