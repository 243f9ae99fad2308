"""From a labeled source and a barely labeled target to a model."""

import os
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any

from farfield.adaptation.config import AdaptConfig
from farfield.adaptation.folder import ResultFolder
from farfield.adaptation.learner import Learner
from farfield.adaptation.result import Adaptation
from farfield.adaptation.summary import nothing_learned
from farfield.core.errors import FarfieldError
from farfield.features.choosing import Backbone, Weights
from farfield.labels.history import History
from farfield.labels.merging import LabelState
from farfield.labels.tables import has_tags, read_changes
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.models.base import PathName


def adapt(
    source: Any,
    target: Any,
    labels: Any = None,
    method: str | FewShotMethod | None = None,
    backbone: Backbone = None,
    seed: int | None = None,
    *,
    new_classes: Sequence[str] = (),
    earlier: PathName | None = None,
    skip_unreadable: bool | None = None,
    device: str = "auto",
    shares: str | Mapping[Any, float] | None = None,
    classes: Any = None,
    teacher: Any = None,
    recall: str | Mapping[Any, float] | None = None,
    accuracy: float | str | None = None,
    weights: Weights = None,
    normal: Any = None,
    false_alarms: float | str | None = None,
    tags: bool = False,
) -> Adaptation:
    """Make a classifier for a target domain from a labeled source, and any target labels.

    Parameters
    ----------
    source : a `<class>/` folder, archive or table; or (inputs, classes); or a list of such sources
        Of images or of clips. It may be None, if there are `classes`, a `teacher` or labels.
    target : a folder, archive or table, or a sequence of paths, PIL images or arrays
        Or a 2-D float array of features: the source's must then be features too.
    labels : a table's path, a DataFrame, a mapping from path or row to class, or a list of them
        A table has `path` (or `row`), `class`, and optionally `purpose` and `group`. A label's
        purpose is "train", "sample" if it was drawn at random and so measures the accuracy too, or
        "check" if it only measures. Class folders in the target are labels too.
    method : str or FewShotMethod, optional
        The default is "auto". Others are "source_only", "pooled", "centring", "coral",
        "self_training", "finetune", and those of the few-shot comparison.
    backbone : str or torch.nn.Module, optional
        As in `embed`. The default for images is DINOv2-small with SigLIP 2, and "fast" is the first
        alone. Clips get motion words too, and with "none" only those.
    seed : int, optional
        The default is 0.
    new_classes : sequence of str
        Classes that only the target has. Name those that look like a misspelling of another.
    earlier : path, optional
        A folder that an earlier round was saved in. Its labels are used again, and so is each
        of its settings that is not given here, the source too. "default" drops such a setting.
    skip_unreadable : bool
        Leave out the files that can't be read, with a warning.
    device : str
        "auto", "cpu", "cuda", "cuda:N" or "mps".
    shares : "even", "source", or a mapping from class to share, optional
        The target's class shares, if you know them. By default nothing is assumed.
    classes : names, a mapping from class to a description in words, or a table's path, optional
    teacher : a table, an array, a classifier's name or folder, a module or a function, optional
        Your own classifier, or its probabilities or logits for the target: a column for each class,
        and rows that are matched by `path`, or else in order. A function gets a list of PIL images.
    recall : mapping from class to share, optional
        The share of that class's samples that must be given that class.
    accuracy : float, optional
        How often the answers that are not marked `review` must be right.
    weights : path, optional
        As in `embed`.
    normal : a class's name, or samples in any form that `target` takes, optional
        The class that has no defects, or its samples, and the class is then called "normal".
        What is neither normal nor of a labeled class is "anomalous". A source of one class is
        taken for normal.
    false_alarms : float, optional
        The share of normal samples that may be given another class. The default is 0.05.
    tags : bool
        A sample has any number of classes. Labels are then lists, or a table's column `tags`,
        joined by `;`. Such labels need no flag.

    Returns
    -------
    Adaptation

    Examples
    --------
    >>> import numpy as np, farfield
    >>> source = np.tile(np.eye(2), (30, 1)) + np.random.default_rng(0).normal(0, 0.05, (60, 2))
    >>> result = farfield.adapt((source, ["cat", "dog"] * 30), source + 0.3, labels={0: "cat"})
    >>> result.predictions["class"][:4].tolist()
    ['cat', 'dog', 'cat', 'dog']
    """
    config = AdaptConfig.of(locals() | {"tags": tags or None})
    folder = ResultFolder(Path(earlier).expanduser()) if earlier else None
    return run_round(config, labels, folder)


def run_round(
    config: AdaptConfig, labels: Any = None, earlier: ResultFolder | None = None
) -> Adaptation:
    """Fit on the earlier round's labels with the given ones merged in. Nothing is written.

    Whoever gives `labels`, even empty ones, means to label, and may start with nothing to learn.
    """
    learner = Learner(_completed(config, labels, earlier))
    if earlier:
        state = earlier.open_labels(learner.labeling, learner.domains)
    else:
        state = LabelState(History(), learner.labeling)
    changes = [] if labels is None else read_changes(labels, state)
    based = state.merge(changes)
    # With no earlier round, nothing is known of what the labels' author has seen.
    changes = based if earlier else changes
    result = learner.fit(state.labels)
    expects_answers = labels is None and not state.labels and result.model.about["backbone"]
    if expects_answers and (cause := nothing_learned(result.assessment)):
        raise FarfieldError(
            f"{cause}. Give a source or labels or, for images, use the default backbone. To begin "
            "by labeling, add --sample 30; in Python, pass labels={}"
        )
    return replace(result, changes=changes, earlier=earlier, conflicts=state.conflicts)


def _completed(config: AdaptConfig, labels: Any, earlier: ResultFolder | None) -> AdaptConfig:
    """With the earlier round's settings, and with what that round and the labels show of tags."""
    config = replace(config, tags=has_tags(labels) or config.tags or None)
    if isinstance(config.target, Iterator):  # It may be opened twice.
        config = replace(config, target=list(config.target))
    if earlier and not earlier.is_continued_by(config):
        earlier = None
    config = config.after(earlier.settings() if earlier else AdaptConfig())
    column = earlier.answer_column() if earlier else None
    has_labels = isinstance(labels, os.PathLike) or (isinstance(labels, Sized) and len(labels))
    if not config.tags and (column == "class" or (has_labels and not column)):
        return replace(config, tags=False)
    return config
