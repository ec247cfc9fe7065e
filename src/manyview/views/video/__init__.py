"""Decoding clips, and describing them with a frozen image backbone."""
