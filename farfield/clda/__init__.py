"""CLDA's losses, and the training step that all few-shot networks share."""
