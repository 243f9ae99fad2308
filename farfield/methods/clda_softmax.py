from farfield.methods.clda import Clda


class CldaSoftmax(Clda):
    """CLDA with the similarity of its author's code."""

    name = "clda_softmax"
    fixed = {"similarity": "softmax"}
    preference = 0
