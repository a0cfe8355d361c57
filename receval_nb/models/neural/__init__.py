"""The papers' networks, a file for each. They need torch, and name their shapes as `nn` does."""
