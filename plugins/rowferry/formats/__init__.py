"""Filesystems and file formats, for the sources and targets that need them."""
