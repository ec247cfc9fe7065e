"""One view's linear algebra: from its own units to its principal axes, and back to its loadings."""
