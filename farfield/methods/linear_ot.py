from typing import Any

from farfield.datasets.training_set import TrainingSet
from farfield.methods.bases.mapping import MappingMethod


class LinearOt(MappingMethod):
    """Linear optimal transport (Flamary et al., 2019; skada's) between the domains' Gaussians."""

    name = "linear_ot"

    def adapter(self, data: TrainingSet) -> Any:
        from skada import LinearOTMappingAdapter  # It takes seconds to import.

        # A ridge of an average variance, since a domain may have fewer samples than features.
        return LinearOTMappingAdapter(reg=float(data.features.var(0).mean()) + 1e-9)
