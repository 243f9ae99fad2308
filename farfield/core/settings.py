"""The typed settings that library functions take. Each is one section of params.yaml."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("input should be a number")
    return value


def _as_list(value: Any) -> Any:
    """A lone value is a list of one, and a repeated entry counts once."""
    items = value if isinstance(value, list | tuple) else [] if value is None else [value]
    return [item for index, item in enumerate(items) if item not in items[:index]]


Number = BeforeValidator(_not_a_switch)
Listed = BeforeValidator(_as_list)
Positive = Annotated[float, Field(gt=0), Number]
Weight = Annotated[float, Field(ge=0), Number]
Share = Annotated[float, Field(ge=0, le=1), Number]
Variance = Annotated[Positive, Field(ge=1)]
Percentage = Annotated[Positive, Field(le=100)]
Count = Annotated[int, Field(ge=1), Number]
Natural = Annotated[int, Field(ge=0), Number]

Setting = Literal["all_correlated", "domain_correlated", "category_correlated", "uncorrelated"]
Names = Annotated[list[str], Listed]  # of methods, which core/methods.py finds


class Section(BaseModel):
    """The base of a method's settings: typed fields with defaults, validated by pydantic.

    An unknown key, a wrong type or a value out of range is an error, and values can't be changed.

    Examples
    --------
    >>> import farfield
    >>> class Mine(farfield.Settings):
    ...     weight: float = 0.5
    >>> Mine().but(weight="2")
    Mine(weight=2.0)
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    def but(self, **changes: Any) -> Self:
        """A copy with these changes, which are validated like any other value."""
        return self.model_validate(dict(self) | changes)


Settings = Section  # its public name


class Augmentation(Section):
    crop: Annotated[Share, Field(gt=0)] = 0.6
    rotation: Annotated[Weight, Field(le=180)] = 15
    flip: bool = False
    jitter: Share = 0.4
    hue: Annotated[Weight, Field(le=0.5)] = 0.1
    grey: Share = 0.2
    blur: Share = 0


class Schedule(Section):
    steps: Count = 600
    batch_size: Annotated[Count, Field(ge=4)] = 128
    optimizer: Literal["adamw", "sgd", "nesterov"] = "adamw"
    learning_rate: Positive = 0.006
    backbone_rate: Positive = 1
    weight_decay: Weight = 0.0001


class Contrast(Schedule):
    negatives: Count = 1024
    key_momentum: Share = 0.9
    projector_width: Count = 128


class AdaptationSchedule(Schedule):
    unlabeled_batch_size: Annotated[Count, Field(ge=2)] = 64


class Recipe(Section):
    """A backbone and how to train it: one block of `recipes` in params.yaml.

    Parameters
    ----------
    backbone, weights : str
        A model's name or path, and "scratch", "pretrained" or a file of weights.
    frozen : bool
        Compute the backbone's features once, and train only what is above them.
    views : bool
        Give the methods all the views that `adapt` takes of a frozen backbone, in place of its
        one feature vector.
    second_backbone : str, optional
        A pretrained model whose features are one more view.
    finetune_from : float, optional
        From this percentage of the labels on, a method for an unseen domain is judged by
        fine-tuning its whole network, in place of a linear probe.
    trained_blocks : int
        Train only this many last blocks of a pretrained DINOv2. 0 trains the whole backbone.
    image_size : int
    augment, pretrain, supervised, adapt : dict
        The augmentation and the three schedules, with the keys that params.yaml shows.

    Examples
    --------
    >>> import farfield
    >>> farfield.Recipe(backbone="resnet18", pretrain={"steps": 100}).pretrain.steps
    100
    """

    backbone: str = "small_cnn"
    weights: str = "scratch"
    clda_backbone: str | None = None
    clda_weights: str | None = None
    frozen: bool = False
    views: bool = False
    second_backbone: str | None = None
    finetune_from: Percentage | None = None
    trained_blocks: Natural = 0
    image_size: Annotated[Count, Field(ge=16, le=1024)] = 24
    augment: Augmentation = Augmentation()
    pretrain: Contrast = Contrast()
    supervised: Schedule = Schedule(steps=250, batch_size=64)
    adapt: AdaptationSchedule = AdaptationSchedule(steps=360, batch_size=24, learning_rate=0.004)

    @model_validator(mode="after")
    def _frozen_needs_weights(self) -> Self:
        if self.frozen and self.backbone == "small_cnn" and self.weights == "scratch":
            raise ValueError("a frozen backbone needs pretrained weights")
        if self.frozen and self.trained_blocks:
            raise ValueError("a frozen backbone has no trained_blocks: set one of the two")
        if self.frozen and self.finetune_from:
            raise ValueError("a frozen backbone is not fine-tuned: set finetune_from to null")
        if self.views and not self.frozen:
            raise ValueError("`views` needs `frozen: true`")
        if self.second_backbone and not self.views:
            raise ValueError("a second_backbone needs `views: true`")
        return self

    def backbone_for(self, line: str) -> tuple[str, str]:
        """The name and the weights."""
        if line == "clda":
            return self.clda_backbone or self.backbone, self.clda_weights or self.weights
        return self.backbone, self.weights


class Bank(Section):
    temperature: Positive = 0.1
    learning_rate: Weight = 3
    momentum: Share = 0.9


class InputView(Section):
    """What a network from scratch sees. The defaults are the papers'."""

    edges: bool = False
    colour: Weight = 0


class Conditions(InputView):
    """All that a pretraining method can take over from another, whatever its loss."""

    bend: Share = 0
    soften: Annotated[Weight, Field(le=8)] = 0
    keep_projector: bool = False


class UdgIdeas(Conditions):
    edges: bool = True
    colour: Weight = 0.3
    bend: Share = 0.15
    soften: Annotated[Weight, Field(le=8)] = 1.5
    keep_projector: bool = True
    loss: Literal["darling", "simclr"] = "darling"
    bank: Bank = Bank()
    neighbours: Weight = 0  # a term of the loss `simclr`, which it therefore turns on


class Udg(Section):
    settings: Annotated[list[Setting], Listed] = list(get_args(Setting))
    methods: list[str] = ["moco", "darling", "darling_matched", "farfield"]
    baselines: Names = ["random", "erm", "hog"]
    test_domains: str | list[str] | list[list[str]] = "auto"
    fractions: Annotated[list[Percentage], Listed, Field(min_length=1)] = [1, 5, 10, 100]
    draws: Count = 3
    finetune: bool = False
    finetune_draws: Count = 1
    bank: Bank = Bank()
    conditions: Conditions = Conditions()
    farfield: UdgIdeas = UdgIdeas()
    export: str = "auto"


class Pairing(Section):
    source: str = "auto"
    target: str = "auto"
    shots: Count = 3


class ShotLists(Section):
    source: str | None = None
    labeled: str | None = None
    unlabeled: str | None = None
    validation: str | None = None


class AdaptationIdeas(InputView):
    edges: bool = True
    colour: Weight = 0.3
    teacher: Annotated[Weight, Field(lt=1)] = 0.95
    confidence: Share = 0.8
    consistency: Weight = 1
    balance: bool = True
    shares: Literal["estimated", "equal"] = "estimated"


class CldaLoss(Section):
    similarity: Literal["cosine", "softmax"] = "softmax"
    alpha: Weight = 1
    beta: Weight = 4
    tau: Positive = 5
    rho: Annotated[Share, Field(gt=0)] = 0.1


class EntropyLoss(Section):
    entropy_weight: Weight = 0.1


class Clda(EntropyLoss, CldaLoss, Pairing):
    shots: Natural = 3
    lists: ShotLists = ShotLists()
    validation_shots: Natural = 3
    methods: Names = ["s_plus_t", "ent", "mme", "clda", "clda_matched", "farfield"]
    conditions: InputView = InputView()
    farfield: AdaptationIdeas = AdaptationIdeas()
    kernel_source_shots: Count = 40
    export: str = "auto"


class KernelIdeas(Section):
    weigh: bool = True
    rounds: Natural = 3
    balance: Share = 0.8


class SvmSolver(Section):
    C: Positive = 1


class MklSolver(SvmSolver):
    theta: Positive = 1e-5
    prelearned_penalty: Positive = 20
    epsilon: Positive = 1e-4
    max_rounds: Count = 15


class Amkl(Pairing, MklSolver):
    farfield: KernelIdeas = KernelIdeas()
    draws: Count = 5
    methods: Names = [
        "svm_t",
        "svm_at",
        "fr",
        "asvm",
        "mkl",
        "dtsvm",
        "amkl",
        "amkl_cv",
        "farfield",
    ]
    export: str = "auto"


class Extraction(Section):
    short_side: Annotated[Count, Field(ge=32, le=1080)] = 144
    spatial_scales: Annotated[list[Variance], Listed, Field(min_length=1)] = [2, 4, 8, 16]
    temporal_scales: Annotated[list[Positive], Listed, Field(min_length=1)] = [2, 4]
    points_per_frame: Positive = 20
    sift_rate: Positive = 2
    sift_per_frame: Count = 300


class Words(Section):
    st: Count = 1000
    sift: Count = 2500
    samples: Count = 100_000


class Video(Section):
    extract: Extraction = Extraction()
    words: Words = Words()
    backbone: str | None = None
    backbone_size: Annotated[Count, Field(ge=16, le=1024)] = 224


class Precomputed(Pairing):
    source: str = "all"
    target: str = "all"
    draws: Count = 20
    source_shots: Count | None = None
    scaling: Literal["auto", "histogram", "standard", "none"] = "auto"


class Deploy(Section):
    source: Annotated[list[str], Listed] = ["digits/mnist"]
    target: str | None = "digits/uci"
    labels: str | None = None
    method: str = "auto"
    backbone: str = "auto"
    shares: str | dict[str, Weight] | None = None
    classes: str | list[str] | dict[str, str | None] | None = None
    teacher: str | None = None
    weights: str | None = None
    recall: str | dict[str, Share] | None = None
    accuracy: Share | None = None
    normal: str | None = None
    false_alarms: Share | None = None
    tags: bool = False
    distill: bool | str | None = False


class Compute(Section):
    workers: Count | Literal["auto"] = "auto"
    scheduler: str | None = None
    compile: Literal["none", "fused", "graphs"] = "fused"
    deterministic: bool = False
    checkpoint_seconds: Weight = 30
    processes: Count = 1
    nodes: Count = 1
    rendezvous: str | None = None

    @model_validator(mode="after")
    def _nodes_need_an_address(self) -> Self:
        if self.nodes > 1 and self.rendezvous is None:
            raise ValueError("several nodes need `rendezvous`, the first node's HOST:PORT")
        return self
