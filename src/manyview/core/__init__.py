"""What every other part builds on: errors, settings, hardware, and the contracts between the parts."""
