"""Experiments and their statistics, as plain records."""
