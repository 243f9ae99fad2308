"""Farfield's library and the DVC stages that run it."""
