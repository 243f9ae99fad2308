"""Featurizers, which turn samples into named views, and the representations that methods get."""
