"""The Kafka target."""
