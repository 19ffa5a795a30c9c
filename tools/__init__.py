"""Generators, checks, and the modules that tests and benchmarks share."""
