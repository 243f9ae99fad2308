"""What the stages know of the project: params.yaml and the paths under data/."""
