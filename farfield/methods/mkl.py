from farfield.kernels.adaptive_mkl import AdaptiveMKL
from farfield.methods.bases.mkl import MklMethod


class Mkl(MklMethod):
    """Multiple kernel learning: kernel weights that give the widest margin."""

    name = "mkl"

    def estimator(self) -> AdaptiveMKL:
        return AdaptiveMKL(**dict(self.settings), prelearned=False, mmd=False)
