"""The papers' findings: each one's recipes, and what it predicts of them."""
