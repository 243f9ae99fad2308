"""The HTML report, its figures and its tables."""
