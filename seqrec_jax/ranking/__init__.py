"""The one path from a model to ordered lists, and the metrics of those lists."""
