"""The HBase target."""
