"""From a labeled source and a barely labeled target to a model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from farfield.adaptation.arrivals import read_arrivals
from farfield.adaptation.domains import Domains
from farfield.adaptation.keeping import Round, earlier_labels
from farfield.adaptation.label_tables import read_labels
from farfield.adaptation.learner import Learner
from farfield.adaptation.memory import Memory, as_json
from farfield.adaptation.result import Adaptation
from farfield.adaptation.store import LabelStore
from farfield.adaptation.wishes import Wishes
from farfield.core.errors import FarfieldError
from farfield.core.methods import find_method
from farfield.features.choosing import Backbone, Weights
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.models.base import PathName


def adapt(
    source: Any,
    target: Any,
    labels: Any = None,
    method: str | FewShotMethod = "auto",
    backbone: Backbone = None,
    seed: int = 0,
    *,
    new_classes: Sequence[str] = (),
    earlier: PathName | None = None,
    skip_unreadable: bool = False,
    device: str = "auto",
    shares: str | Mapping[Any, float] | None = None,
    classes: Any = None,
    teacher: Any = None,
    recall: str | Mapping[Any, float] | None = None,
    accuracy: float | None = None,
    weights: Weights = None,
) -> Adaptation:
    """Make a classifier for a target domain from a labeled source, and any target labels.

    Parameters
    ----------
    source : a `<class>/` folder, archive or table; or (inputs, classes); or a list of such sources
        Of images or of clips. It may be None, if there are `classes`, a `teacher` or labels.
    target : a folder, archive or table, or a sequence of paths, PIL images or uint8 arrays
        Or a 2-D float array of features: the source's must then be features too.
    labels : a table's path, a DataFrame, or a mapping from path or row number to class, optional
        A table has `path` (or `row`), `class`, and optionally `purpose` and `group`. A label's
        purpose is "train", "sample" if it was drawn at random and so measures the accuracy too, or
        "check" if it only measures. Class folders in the target are labels too.
    method : str or FewShotMethod
        Others are "source_only", "pooled", "centring", "coral", "self_training", "finetune", and
        those of the few-shot comparison.
    backbone : str or torch.nn.Module, optional
        As in `embed`. The default for images is DINOv2-small with SigLIP 2, and "fast" is the first
        alone. Clips get motion words too, and with "none" only those.
    seed : int
    new_classes : sequence of str
        Classes that only the target has. Name those that look like a misspelling of another.
    earlier : path, optional
        A folder that an earlier round was saved in. Its labels are used again.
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
    call = {
        "source": source,
        "target": target,
        "method": method,
        "backbone": backbone,
        "seed": seed,
    }
    call |= {"shares": shares, "classes": classes, "recall": recall, "accuracy": accuracy}
    call |= {
        "skip_unreadable": skip_unreadable,
        "device": device,
        "teacher": teacher,
        "weights": weights,
    }
    learner = learner_for(**call)
    domains = learner.domains
    new_classes, round_ = [new_classes] if isinstance(new_classes, str) else new_classes, Round()
    last_table = ""
    if earlier:
        round_.earlier = LabelStore(Path(earlier).expanduser())
        round_.inherited = earlier_labels(round_.earlier, domains.target)
        domains.arrivals = read_arrivals(round_.earlier.folder, domains.target)
        last_table = Memory.read(round_.earlier.folder).last_table
    if labels is not None:
        known = {*domains.classes, *new_classes, *(each.name for each in round_.inherited.values())}
        round_.given = read_labels(labels, domains.target, known)
    result = learner.fit(round_.labels(domains.target, last_table), new_classes)
    result._round = round_
    with suppress(FarfieldError):  # Then `farfield label` can't open the round again.
        result._memory.call = as_json(call | _by_name(learner.method))
    return result


def learner_for(
    source: Any, target: Any, method: str | FewShotMethod, classes: Any, shares: Any, recall: Any,
    accuracy: Any, teacher: Any, settings: dict[str, Any] | None = None, **options: Any,
) -> Learner:  # fmt: skip
    """The learner of `adapt`'s arguments, as they were given or as round.json keeps them."""
    if isinstance(method, str) and settings is not None:
        method = find_method("clda", method, {"methods": settings}, Path("methods"))
    wishes = Wishes.read(shares, recall, accuracy)
    domains = Domains.open(source, target, classes, teacher, options["device"])
    return Learner(domains, method, wishes=wishes, **options)


def _by_name(method: FewShotMethod) -> dict[str, Any]:
    return {"method": method.name, "settings": {type(method).name: method.settings.model_dump()}}
