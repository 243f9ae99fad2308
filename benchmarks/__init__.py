"""Farfield's speed, as ratios to a peer that does the same work in the same run."""
