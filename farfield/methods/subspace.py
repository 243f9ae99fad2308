from typing import Any

from farfield.core.settings import Count, Section
from farfield.datasets.training_set import TrainingSet
from farfield.methods.bases.mapping import MappingMethod


class Subspace(MappingMethod):
    """Subspace alignment (Fernando et al., ICCV 2013; skada's) of the domains' main axes."""

    name = "subspace"

    class Settings(Section):
        axes: Count = 100

    def adapter(self, data: TrainingSet) -> Any:
        from skada import SubspaceAlignmentAdapter  # It takes seconds to import.

        sizes = data.is_target.sum(), (~data.is_target).sum(), data.features.shape[1]
        return SubspaceAlignmentAdapter(
            int(min(self.settings.axes, *sizes)), random_state=data.seed
        )
