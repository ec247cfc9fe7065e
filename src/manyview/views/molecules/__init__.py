"""Parsing molecules, and describing them with RDKit."""
