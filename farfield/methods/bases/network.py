"""The base of the few-shot methods that train a network."""

import copy
from typing import Any, ClassVar

import pandas as pd

from farfield.clda.tasks import FewShot, SourcePlusTarget
from farfield.core.settings import InputView, Recipe
from farfield.datasets.training_set import UNLABELED, InputKind, TrainingSet
from farfield.features.pixels import Images
from farfield.features.representations import Features
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.networks.classifiers import Classifier
from farfield.networks.encoders import Encoder, on_edges, seeded
from farfield.networks.training import Runtime, train


class NetworkMethod(FewShotMethod):
    """A subclass gives its training step as `task`. The last step's classifier is kept."""

    needs: ClassVar[tuple[InputKind, ...]] = ("pixels", "features")
    task: ClassVar[type[SourcePlusTarget]] = SourcePlusTarget
    fixed: ClassVar[dict[str, Any]] = {}  # settings that the method's name decides
    conditions: InputView = InputView()

    def prepare(self, encoder: Encoder) -> Encoder:
        """The encoder to train, given a copy of the one that all methods start from."""
        view = self.settings if isinstance(self.settings, InputView) else self.conditions
        return on_edges(encoder, view.colour) if view.edges else encoder

    def brief(self, task: SourcePlusTarget, data: TrainingSet) -> None:
        """Tell the task anything that has to be worked out from all the data before training."""

    def make_task(
        self, start: Encoder | None, data: FewShot, recipe: Recipe, seed: int, runtime: Runtime
    ) -> SourcePlusTarget:
        """`start` is None if the inputs are features."""
        encoder = self.prepare(copy.deepcopy(start)) if start else None
        width = encoder.width if encoder else data.inputs.shape[1]
        with seeded("head", seed):
            # On frozen features, the unlabeled terms need a neck below the head to move.
            classifier = Classifier(
                encoder, width, data.classes, cosine=True, bias=False, neck=not encoder
            )
        return self.task(classifier, data, recipe, self.settings.but(**self.fixed), seed, runtime)

    def fit(self, data: TrainingSet) -> Classifier:
        samples = data.samples
        assert isinstance(samples, Features | Images)
        if isinstance(samples, Images) and "pixels" in samples.offers:
            start = samples.start(data.seed)
            inputs = samples.inputs_for(start)
        else:
            start, inputs = None, samples.features
        few_shot = FewShot(
            inputs,
            data.labeled_rows(in_target=False),
            data.labeled_rows(in_target=True),
            data.rows[data.labels == UNLABELED],
            len(data.classes),
        )
        runtime = samples.runtime or Runtime()
        task = self.make_task(start, few_shot, samples.recipe, data.seed, runtime)
        self.brief(task, data)
        history = train(task, samples.recipe.adapt, f"{self.name} {data.name}")
        data.tables["curves"] = pd.DataFrame(history).melt("step", var_name="term")
        return task.classifier
