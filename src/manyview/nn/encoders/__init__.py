"""One file for each `encoder.kind` of a recipe. Each defines `Settings` and `ENCODER`."""
