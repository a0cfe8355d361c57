"""The built-in models, and finding a model by its name."""
