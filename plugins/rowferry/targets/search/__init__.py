"""Solr and Elasticsearch: generations behind an alias, each document with its fingerprint."""
