"""How Farfield read the files: what a user's backbone and method get, and what a project lists."""

from contextlib import chdir

import numpy as np
import torch
import yaml

import farfield
from tests import seams
from tests.tables import read_table

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


class Pixels(torch.nn.Module):
    """Its features are the pixels, from 0 to 255."""

    image_size = 16

    def forward(self, images):
        colours = images.permute(0, 2, 3, 1) * images.new_tensor(DEVIATION) + images.new_tensor(
            MEAN
        )
        return 255 * colours.flatten(1)


def pixels_of(inputs):
    return farfield.embed(inputs, Pixels()).round().reshape(-1, 16, 16, 3)


class Witness(farfield.FewShotMethod):
    name, needs, needs_target_labels = "witness", ("features",), False

    def fit(self, data):
        self.fits.append(data)
        shape = len(data.classes), data.features.shape[1]
        return farfield.LinearProbe(np.zeros(shape), np.zeros(shape[0]))


def labeled_files(root, source=None, target=None, **options):
    """The class that a method gets for each image under `root`. Copies go by the first name."""
    unlabeled = list(np.random.default_rng(0).integers(0, 256, (4, 16, 16, 3), np.uint8))
    witness = Witness()
    witness.fits = []
    farfield.adapt(source or root, target or unlabeled, None, witness, Pixels(), **options)
    files = sorted(file for file in root.rglob("*") if file.suffix in (".png", ".jpg"))
    pixels = pixels_of(files).reshape(len(files), -1)
    data = max(witness.fits, key=lambda fit: (fit.labels >= 0).sum())  # The others are folds.
    known = (data.labels >= 0) & (data.is_target == bool(target))
    cosines = data.features[known] @ pixels.T / np.linalg.norm(pixels, axis=1)
    assert np.allclose(cosines.max(1), 1)
    names = [files[place].relative_to(root).as_posix() for place in cosines.argmax(1)]
    return sorted(zip(names, (data.classes[label] for label in data.labels[known]), strict=True))


def listing_of(images, project):
    """What the stage list_images finds, in a project whose params name only the images."""
    (project / "params.yaml").write_text(yaml.safe_dump({"images": str(images)}))
    with chdir(project):
        seams.run_stage("list_images")
    return read_table(project / "data/images/listing.csv")
