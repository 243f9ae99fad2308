from typing import Any

from farfield.datasets.training_set import TrainingSet
from farfield.methods.bases.mapping import MappingMethod


class Coral(MappingMethod):
    """CORAL (Sun et al., AAAI 2016; skada's): the source gets the target's mean and covariance."""

    name = "coral"

    def adapter(self, data: TrainingSet) -> Any:
        from skada import CORALAdapter  # It takes seconds to import.

        return CORALAdapter()
