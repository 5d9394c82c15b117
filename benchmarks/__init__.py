"""`make bench`: Rowferry beside its baselines, on real servers. docs/performance.md has the method."""
