"""Measurements of real chips, each rebuilt through the public API."""
