"""Every command, on tables and servers that are unlike the examples."""
