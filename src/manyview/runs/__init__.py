"""A run: one model class, fitted from one recipe, kept in one folder."""
