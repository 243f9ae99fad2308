from farfield.methods.clda import Clda


class CldaInstances(Clda):
    """CLDA with its instance term alone."""

    name = "clda_instances"
    fixed = {"alpha": 0}
    preference = 0
