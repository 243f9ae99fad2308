from farfield.kernels.adaptive_mkl import AdaptiveMKL
from farfield.methods.bases.mkl import MklMethod


class Amkl(MklMethod):
    """Adaptive MKL (Duan et al.): DTSVM on top of classifiers learned beforehand."""

    name = "amkl"
    preference = 1

    def estimator(self) -> AdaptiveMKL:
        return AdaptiveMKL(**dict(self.settings))
