"""Finding, opening and parsing files, and joining tables by id. Nothing here imports torch."""
