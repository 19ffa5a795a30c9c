"""Measures Varve beside Apache Kafka. docs/benchmarks.md gives the method."""
