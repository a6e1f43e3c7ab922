"""Minimising a function of the user's own."""

from .interface import minimize

__all__ = ["minimize"]
