"""``optimize_predictors``: optimises the models of a program that nobody edits."""

from .interception import optimize_predictors

__all__ = ["optimize_predictors"]
