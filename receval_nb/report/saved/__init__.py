"""A report's folder: writing it safely, reading it back, and verifying it."""
