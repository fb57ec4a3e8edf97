"""Loopback servers and sample profiles for the tests."""
