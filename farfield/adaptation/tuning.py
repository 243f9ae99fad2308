"""Running a method that trains the backbone on the user's images."""

from dataclasses import dataclass, replace

import numpy as np

from farfield.core.errors import FarfieldError
from farfield.core.files import scratch_array
from farfield.core.settings import AdaptationSchedule, Augmentation, Recipe
from farfield.datasets.inputs import Inputs
from farfield.datasets.preprocessor import Preprocessor
from farfield.datasets.training_set import TrainingSet
from farfield.features.featurizer import MAIN, Featurizer
from farfield.features.images import ImageFeaturizer
from farfield.features.pixels import Images
from farfield.features.representations import Features
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.models.features import FeatureModel
from farfield.networks.classifiers import Classifier
from farfield.networks.embedding import run_network
from farfield.networks.kept_tokens import has_last_blocks
from farfield.networks.training import Runtime

_SCHEDULE = AdaptationSchedule(
    steps=100, batch_size=8, unlabeled_batch_size=16, learning_rate=0.002, backbone_rate=0.05,
    weight_decay=0.01,
)  # fmt: skip
# As params.yaml's recipe `tuned`, for DINOv2. Any other backbone trains whole, and more gently.
LAST_BLOCKS = Recipe(
    trained_blocks=2, augment=Augmentation(crop=0.5, rotation=0, flip=True), adapt=_SCHEDULE
)
WHOLE = LAST_BLOCKS.but(
    trained_blocks=0, adapt=_SCHEDULE.but(steps=200, learning_rate=0.001, backbone_rate=0.01)
)
MOST_FOR_TUNING = 800, 1600  # source and unlabeled target images: as many as training gets to see


def runtime_of(data: TrainingSet) -> Runtime:
    assert isinstance(data.samples, Features)
    return data.samples.runtime or Runtime()


@dataclass
class Tuning:
    method: FewShotMethod
    inputs: Inputs
    preprocessor: Preprocessor
    rows: np.ndarray  # of the inputs that train
    images: Images
    data: TrainingSet  # on `images`, which hold those rows alone

    @classmethod
    def of(
        cls, method: FewShotMethod, seen: TrainingSet, featurizer: Featurizer, inputs: Inputs
    ) -> "Tuning":
        if not isinstance(featurizer, ImageFeaturizer) or not (encoder := featurizer.trainable()):
            raise FarfieldError(f"{method.name} needs images and a pretrained backbone")
        preprocessor = featurizer.preprocessor
        size, count = encoder.architecture.image_size, len(seen.rows)
        recipe = LAST_BLOCKS if has_last_blocks(encoder) else WHOLE
        chunks = (preprocessor.read(inputs.items[row], size).tobytes() for row in seen.rows)
        pixels = scratch_array(chunks, "uint8", (count, size, size, 3))
        features = seen.samples.features[seen.rows]
        images = Images(pixels, lambda: encoder, "", recipe, runtime_of(seen), features)
        data = replace(seen, samples=images, rows=np.arange(count))
        return cls(method, inputs, preprocessor, seen.rows, images, data)

    def fit(self, everything: TrainingSet) -> tuple[FeatureModel, TrainingSet]:
        """The model with its trained backbone, and `everything` with that backbone's features."""
        network, runtime = self.method.fit(self.data), self.images.runtime
        if not isinstance(network, Classifier) or (encoder := network.encoder) is None:
            raise FarfieldError(f"{self.method.name} must return a network with its encoder")
        model = FeatureModel.of_network(
            network, everything.classes, {}, preprocessor=self.preprocessor
        )
        features = np.zeros((len(self.inputs), encoder.width), np.float32)
        seen = self.images.inputs_for(encoder)
        features[self.rows] = run_network(encoder, seen, None, runtime.device)
        if len(rest := np.setdiff1d(everything.rows, self.rows)):
            pictures = [self.inputs.items[row] for row in rest]
            features[rest] = model.featurizer.views(pictures, runtime.device)[0][MAIN]
        return model, replace(everything, samples=Features(features, runtime=runtime))
