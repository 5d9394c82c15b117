"""Tables, Kafka topics and HBase tables as targets: rows that are written in place, key by key."""
