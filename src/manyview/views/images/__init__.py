"""Decoding images, and describing them with a frozen backbone."""
