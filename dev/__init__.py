"""Tools for working on Rowferry: the local servers, example data and the demo."""
