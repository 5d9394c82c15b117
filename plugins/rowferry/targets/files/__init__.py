"""A folder of part files as a target."""
