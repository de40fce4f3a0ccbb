"""Objectives, optimisers, the compiled step, the loop and its checkpoints."""
