"""Judging an embedding: an analysis, its plots, and the page that holds them."""
