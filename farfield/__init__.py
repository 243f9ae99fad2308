"""Visual recognition in a new domain. These names are the public API; all modules are private."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from farfield.adaptation.adapting import adapt as adapt
    from farfield.adaptation.estimators import AdaptiveClassifier as AdaptiveClassifier
    from farfield.adaptation.estimators import Embedder as Embedder
    from farfield.adaptation.result import Adaptation as Adaptation
    from farfield.core.errors import FarfieldError as FarfieldError
    from farfield.core.linear import LinearProbe as LinearProbe
    from farfield.core.settings import Recipe as Recipe
    from farfield.core.settings import Settings as Settings
    from farfield.datasets.training_set import TrainingSet as TrainingSet
    from farfield.experiments.comparing import Comparison as Comparison
    from farfield.experiments.comparing import compare as compare
    from farfield.experiments.comparing import compare_unseen as compare_unseen
    from farfield.features.choosing import embed as embed
    from farfield.kernels.adaptive_mkl import AdaptiveMKL as AdaptiveMKL
    from farfield.methods.bases.few_shot import FewShotMethod as FewShotMethod
    from farfield.models.base import Model as Model
    from farfield.models.base import UnreadableFilesError as UnreadableFilesError
    from farfield.models.drift import drift as drift
    from farfield.models.loading import load as load
    from farfield.timelines.events import timeline as timeline

# Each name's module is imported on first use, since torch alone takes seconds.
_HOMES = {
    "Adaptation": "adaptation.result",
    "AdaptiveClassifier": "adaptation.estimators",
    "AdaptiveMKL": "kernels.adaptive_mkl",
    "Comparison": "experiments.comparing",
    "Embedder": "adaptation.estimators",
    "FarfieldError": "core.errors",
    "FewShotMethod": "methods.bases.few_shot",
    "LinearProbe": "core.linear",
    "Model": "models.base",
    "Recipe": "core.settings",
    "Settings": "core.settings",
    "TrainingSet": "datasets.training_set",
    "UnreadableFilesError": "models.base",
    "adapt": "adaptation.adapting",
    "compare": "experiments.comparing",
    "compare_unseen": "experiments.comparing",
    "drift": "models.drift",
    "embed": "features.choosing",
    "load": "models.loading",
    "timeline": "timelines.events",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'farfield' has no attribute {name!r}")
    return getattr(import_module(f"farfield.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
