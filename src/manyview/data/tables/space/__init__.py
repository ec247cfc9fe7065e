"""The linear algebra on either side of the encoders, from a view's units to its loadings."""
