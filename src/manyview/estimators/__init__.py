"""The models as scikit-learn sees them."""
