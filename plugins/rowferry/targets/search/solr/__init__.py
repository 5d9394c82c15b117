"""SolrCloud."""
