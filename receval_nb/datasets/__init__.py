"""A reader per source, each giving one `Dataset`."""
