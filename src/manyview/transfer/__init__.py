"""Learning from few labels: fine-tuning a run to classify or to detect, and predicting with it."""
