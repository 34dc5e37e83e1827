"""Classifiers that make sources from labelled clouds."""
