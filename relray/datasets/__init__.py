"""Public data formats, each read into one record type."""
