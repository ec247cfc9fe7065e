"""Scores for embeddings. They see arrays only, so they serve every method and peer alike."""
