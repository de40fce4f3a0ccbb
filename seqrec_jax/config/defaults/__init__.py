"""Each model's settings, as a function of the training data's size and density.

`given` holds the settings that are already fixed, so that the rest can suit them.
"""
