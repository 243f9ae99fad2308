"""Finding defects from good samples and a few labeled defects. It serves `adapt` alone."""
