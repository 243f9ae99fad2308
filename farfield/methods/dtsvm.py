from farfield.kernels.adaptive_mkl import AdaptiveMKL
from farfield.methods.bases.mkl import MklMethod


class Dtsvm(MklMethod):
    """Domain transfer SVM: kernel weights that also bring the domains together."""

    name = "dtsvm"

    def estimator(self) -> AdaptiveMKL:
        return AdaptiveMKL(**dict(self.settings), prelearned=False)
