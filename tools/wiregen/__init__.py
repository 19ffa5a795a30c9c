"""Generates the C codecs of Kafka's messages from the tables in src/wire/messages."""
