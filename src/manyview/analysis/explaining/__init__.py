"""What a run's factors mean: their covariates, the classes' markers, and their stability."""
