from farfield.methods.bases.network import NetworkMethod


class SPlusT(NetworkMethod):
    """The network trained on the source's and the target's labels alone."""

    name = "s_plus_t"
