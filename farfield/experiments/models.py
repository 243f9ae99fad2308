"""From what a method learned in a comparison to a model that labels new files."""

from typing import Any

from farfield.core.errors import FarfieldError
from farfield.datasets.training_set import Head, Representation
from farfield.features.featurizer import Featurizer, GivenFeatures
from farfield.features.pixels import Images
from farfield.features.representations import Features
from farfield.models.features import FeatureModel
from farfield.networks.classifiers import Classifier


def model_of(
    samples: Representation, head: Head, classes: list[str], about: dict[str, Any]
) -> FeatureModel:
    if isinstance(head, Classifier) and head.encoder and isinstance(samples, Images):
        return FeatureModel.of_network(head, classes, about, preprocessor=samples.preprocessor)
    featurizer: Featurizer
    if isinstance(samples, Images):
        featurizer = samples.featurizer()
    elif isinstance(samples, Features):
        featurizer = GivenFeatures(samples.features.shape[1])
    else:
        raise FarfieldError("a model of bare distances could not measure a new sample")
    return FeatureModel.of(featurizer, head, samples, classes, about)
