"""From an event log to packed batches, in NumPy on the host. No JAX."""
