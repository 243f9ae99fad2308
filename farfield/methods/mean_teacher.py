"""Our few-shot method, also named `farfield`: balanced self-training under an averaged teacher.

It joins FixMatch (Sohn et al., NeurIPS 2020), the mean teacher (Tarvainen and Valpola, NeurIPS
2017) and ReMixMatch's distribution alignment (Berthelot et al., ICLR 2020).
"""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor

from farfield.clda.tasks import SourcePlusTarget
from farfield.core.settings import AdaptationIdeas
from farfield.datasets.training_set import TrainingSet
from farfield.methods.bases.network import NetworkMethod
from farfield.networks.training import Terms, follow
from farfield.shallow.structure import class_shares


class TeacherConsistency(SourcePlusTarget):
    """Strong views learn the labels that the teacher confidently gives their weak views."""

    class_shares: Tensor
    goal: Tensor

    def prepare(self) -> None:
        self.teacher = copy.deepcopy(self.classifier).requires_grad_(False)
        self.register_buffer("goal", torch.ones(self.data.classes))  # the target's, up to a factor
        self.register_buffer(
            "class_shares", torch.full((self.data.classes,), 1 / self.data.classes)
        )

    @torch.no_grad()
    def beliefs(self, step: int) -> Tensor:
        """The teacher's probabilities, pulled toward the class shares that the target has."""
        probabilities = self.teacher(self.unlabeled_view("weak", step)).softmax(1)
        if not self.settings.balance:
            return probabilities
        self.class_shares.lerp_(probabilities.mean(0), 0.05)
        return F.normalize(probabilities * self.goal / self.class_shares, p=1)

    def forward(self, step: int) -> Terms:
        views, labels = self.labeled_batch(step)
        beliefs = self.beliefs(step)
        confidence, pseudo_labels = beliefs.max(1)
        logits = self.classifier(torch.cat([views, self.unlabeled_view("strong", step)]))
        supervised = F.cross_entropy(logits[: len(labels)], labels)
        losses = F.cross_entropy(logits[len(labels) :], pseudo_labels, reduction="none")
        consistency = (losses * (confidence >= self.settings.confidence)).mean()
        return {
            "loss": supervised + self.settings.consistency * consistency,
            "supervised": supervised,
            "consistency": consistency,
            "classes_covered": self.covered(beliefs),
        }

    def after_step(self) -> None:
        follow(self.teacher, self.classifier, self.settings.teacher)


class MeanTeacher(NetworkMethod):
    """Ours: self-training on an averaged teacher's confident labels (FixMatch, mean teacher)."""

    name = "mean_teacher"
    task = TeacherConsistency
    Settings, settings_at = AdaptationIdeas, "clda.farfield"
    preference = 2

    def brief(self, task: SourcePlusTarget, data: TrainingSet) -> None:
        if self.settings.balance and self.settings.shares == "estimated":
            task.goal = torch.from_numpy(class_shares(data) * len(data.classes)).float()
