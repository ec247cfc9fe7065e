"""Closed-form baselines. Each maps centred views (n, D_m) to one projection (D_m, d) for each."""
