"""Attaching, and the calls that deal in names and bytes. Nothing here knows of values."""
