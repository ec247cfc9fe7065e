"""Joining the views' coordinates in one space. It sees only matrices, and never asks where they came from."""
