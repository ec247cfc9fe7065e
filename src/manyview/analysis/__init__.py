"""What is asked of a fitted run: fair scores, searches and the report."""
