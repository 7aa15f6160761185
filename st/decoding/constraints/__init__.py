"""Decoding constraints, which hold a hypothesis to a glossary."""
