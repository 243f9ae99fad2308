import torch
import torch.nn.functional as F

from farfield.clda.centroids import RunningCentroids, class_means
from farfield.clda.losses import cluster_loss, instance_loss
from farfield.clda.tasks import SourcePlusTarget
from farfield.core.settings import CldaLoss
from farfield.methods.bases.network import NetworkMethod
from farfield.networks.training import Terms


class ContrastiveAdaptation(SourcePlusTarget):
    """`clda`: L_sup + α L_clu + β L_ins."""

    def prepare(self) -> None:
        self.source_centroids = RunningCentroids(self.data.classes, self.settings.rho)

    def forward(self, step: int) -> Terms:
        settings = self.settings
        views, labels = self.labeled_batch(step)
        batch = [views, self.unlabeled_view("weak", step), self.unlabeled_view("strong", step)]
        known, original, strong = self.classifier(torch.cat(batch)).split([len(b) for b in batch])
        source = slice(self.recipe.adapt.batch_size)
        source_centroids = self.source_centroids(known[source], labels[source])
        target_centroids, present = class_means(original, original.argmax(1))
        taking_part = present & self.source_centroids.seen

        supervised = F.cross_entropy(known, labels)
        clusters = cluster_loss(
            target_centroids, source_centroids, taking_part, settings.similarity, settings.tau
        )
        instances = instance_loss(strong, original, settings.similarity, settings.tau)
        return {
            "loss": supervised + settings.alpha * clusters + settings.beta * instances,
            "supervised": supervised,
            "clusters": clusters,
            "instances": instances,
            "classes_covered": present.sum(),
        }


class Clda(NetworkMethod):
    """CLDA (Singh): contrasts between the domains' class centroids, and between two views."""

    name = "clda"
    task = ContrastiveAdaptation
    Settings, settings_at = CldaLoss, "clda"
    preference = 1
