"""The steps between a source and a target. Each changes the schema once, then every record."""
