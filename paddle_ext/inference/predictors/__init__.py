"""``optimize_predictors``: optimises the models of a program that nobody edits."""
