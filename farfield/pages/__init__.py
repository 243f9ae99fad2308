"""The page of a result, which is both index.html and the labeling desk."""
