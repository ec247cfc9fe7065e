"""Many runs at once: comparing methods and settings, and the papers' experiments."""
