"""Settings: their schema, their defaults and the table of models. No JAX."""
