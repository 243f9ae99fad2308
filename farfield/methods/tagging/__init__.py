"""Giving each sample any number of tags. It serves `adapt` alone."""
