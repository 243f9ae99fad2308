from farfield.methods.clda import Clda


class CldaCosine(Clda):
    """CLDA with the paper's cosine similarity."""

    name = "clda_cosine"
    fixed = {"similarity": "cosine"}
    preference = 0
