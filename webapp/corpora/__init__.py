"""Registering and browsing corpora."""
