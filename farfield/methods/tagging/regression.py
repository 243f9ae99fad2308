"""The model of tags: one Gaussian process regression for all of them."""

import numpy as np

from farfield.datasets.training_set import UNLABELED, TrainingSet
from farfield.methods.auto import view_space
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.shallow.many_outputs import regression_with_experts
from farfield.shallow.views import ViewProbe


class TagRegression(FewShotMethod):
    """Ours: ridge regression over all views, with one solve for all tags."""

    name = "auto"
    needs_target_labels = False
    reads_views = True
    folds = 8

    def fit(self, data: TrainingSet) -> ViewProbe:
        space = data.once(view_space, label_free=True)
        places = np.flatnonzero(data.labels != UNLABELED)
        points, tags = space.coordinates(data.rows[places]), data.truth(places)
        experts = np.ones((*tags.shape, 1))
        slopes, bias = regression_with_experts(points, tags - 0.3, experts, np.ones(1), 0.1)
        return space.probe(8 * slopes, 8 * (bias[:, 0] - 0.2))
