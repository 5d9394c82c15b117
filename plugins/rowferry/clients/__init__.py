"""Clients that a source and a target share."""
