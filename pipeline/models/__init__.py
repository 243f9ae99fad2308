"""Exported models: self-contained files that label new images or clips."""
