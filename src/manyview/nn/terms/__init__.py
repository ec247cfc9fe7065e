"""One file for each `[terms.NAME]` of a recipe. Each defines `Settings` and `TERM`."""
