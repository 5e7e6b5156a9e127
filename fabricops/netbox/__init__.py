"""NetBox's devices and cables, as plans of fabrics. Only `client` talks to it."""
