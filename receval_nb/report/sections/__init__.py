"""The sections that any report may have. Each is a function from a `Request` to a `Section`, or to None."""
