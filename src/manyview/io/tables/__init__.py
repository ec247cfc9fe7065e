"""From files and objects to `Tables`: checked matrices whose rows are matched to samples."""
