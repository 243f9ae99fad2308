from farfield.methods.clda import Clda


class CldaClusters(Clda):
    """CLDA with its cluster term alone."""

    name = "clda_clusters"
    fixed = {"beta": 0}
    preference = 0
