"""``optimize``: a Layer that traces a frozen copy of a model, and serves it through a predictor."""
