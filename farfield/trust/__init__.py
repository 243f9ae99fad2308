"""How far to trust a model: accuracy, calibration and familiarity."""
