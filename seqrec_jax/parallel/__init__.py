"""The device mesh, and random numbers that do not depend on it."""
