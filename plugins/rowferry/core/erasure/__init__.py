"""Erasure: removing what has no row from the generations that readers do not see, and from stored records."""
