"""The sections and the published figures that only one paper needs."""
