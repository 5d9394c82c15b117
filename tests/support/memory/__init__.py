"""Servers in memory, under the real core and the real targets. Each call to one is atomic."""
