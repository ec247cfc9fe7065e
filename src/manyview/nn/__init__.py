"""The neural networks: encoders, the terms of the loss, and the trainer."""
