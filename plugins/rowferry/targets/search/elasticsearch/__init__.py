"""Elasticsearch, and OpenSearch, which speaks the same API."""
