"""Where tests of behaviour reach inside, to be quick or to meet a rare case.

`patch` is pytest's `monkeypatch`. When a private name moves, only this file follows it.
"""

from importlib import import_module
from itertools import count
from types import SimpleNamespace

import numpy as np
from PIL import Image

from farfield import doctor
from farfield.adaptation import distilling, fitting, tuning
from farfield.core import feature_cache, files, storage
from farfield.datasets import archives, class_names, listings, raster
from farfield.features import choosing, images, odd_patches
from farfield.models import predictor
from farfield.models.features import FeatureModel
from farfield.networks import (
    attribution,
    devices,
    encoders,
    imitation,
    kept_features,
    onnx_int8,
    training,
)
from farfield.networks.checkpoints import Checkpoint
from farfield.udg import domain_classifier
from pipeline.params import load_params
from tests.support import TINY


def run_stage(name, *arguments):
    """A stage of the project in the working folder, without the seconds that a process costs."""
    import_module(f"pipeline.stages.{name}").main(load_params(), *arguments)


# Tiny backbones in the place of real ones


def use_default_backbones(patch, second=None, **by_kind):
    for kind, folder in by_kind.items():
        patch.setitem(choosing.DEFAULT_BACKBONES, kind, str(folder))
    if second:
        patch.setattr(choosing, "SECOND_BACKBONE", str(second))


def run_backbones_as_large_ones(patch):
    patch.setattr(encoders, "FEWEST_LARGE_WEIGHTS", 0)


def map_by_gradients(patch):
    """Tiny backbones are cheap enough for occlusion, and real ones are not."""
    patch.setattr(attribution, "MOST_CHEAP_WORK", 0)


def round_small_layers_to_int8(patch):
    patch.setattr(onnx_int8, "FEWEST_ROUNDED", 1000)


# Short training, small batches and low limits


def shorten_all_training(patch, steps):
    run_steps = training._run_steps

    def run_few_steps(task, schedule, name):
        return run_steps(task, schedule.but(steps=min(schedule.steps, steps)), name)

    patch.setattr(training, "_run_steps", run_few_steps)


def shorten_fine_tuning(patch, most_samples=None, **schedule):
    """`most_samples` are those of the source, and the target's without a label."""
    for name in ("WHOLE", "LAST_BLOCKS"):
        recipe = getattr(tuning, name)
        patch.setattr(tuning, name, recipe.but(adapt=recipe.adapt.but(**schedule)))
    if most_samples:
        patch.setattr(fitting, "MOST_FOR_TUNING", most_samples)


def shorten_distilling(patch, steps):
    patch.setattr(imitation, "_FEWEST_STEPS", steps)
    patch.setattr(imitation, "_MOST_STEPS", steps)


def shorten_domain_classifier(patch):
    patch.setattr(domain_classifier, "_SCHEDULE", TINY.supervised)


def answer_images_in_batches(patch, size):
    patch.setitem(predictor._FILES_AT_ONCE, "images", size)
    patch.setattr(odd_patches, "_FILES_AT_ONCE", size)


def embed_images_in_chunks(patch, size):
    reader = images.picture_reader
    patch.setattr(
        images, "picture_reader", lambda *given: type(r := reader(*given))(r.load, r.code, size)
    )


def lower_limit(patch, of, to):
    owner, name = {
        "pixels": (raster, "MAX_PIXELS"),
        "unpacked bytes": (archives, "MAX_UNPACKED_BYTES"),
        "classes": (class_names, "MAX_CLASSES"),
        "rows": (listings, "MAX_ROWS"),
        "cached bytes": (feature_cache, "MOST_BYTES"),
    }[of]
    patch.setattr(owner, name, to)


def never_wait_for_a_file_in_use(patch):
    patch.setattr(files, "_PAUSES", ())


def choose_the_device_anew(patch):
    patch.setattr(devices, "_best_device", devices._best_device.__wrapped__)


# Watching the work


def note_embedded_counts(patch):
    """Returns a list that gets the number of images in each pass of a backbone."""
    counts, embed = [], kept_features.frozen_features

    def noting(network, pixels, *rest):
        counts.append(len(pixels))
        return embed(network, pixels, *rest)

    patch.setattr(kept_features, "frozen_features", noting)
    return counts


def distill_by(patch, train):
    """`train` gets the small network and the images that it would have learned from."""
    patch.setattr(distilling, "_train", lambda network, lessons, *_: train(network, lessons.pixels))


def forbid_hashing_weights(patch):
    patch.delattr(kept_features.Reader, "key")


def forbid_occlusion(patch):
    patch.delattr(images, "occlusion")


# Faults


def slow_down_embedding(patch, seconds):
    """On one core, each chunk of images seems to take this long."""
    clock = count(1, seconds)
    patch.setattr(kept_features, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    patch.setattr(kept_features, "core_count", lambda: 1)


def interrupt_training(patch, after_step):
    """Each step leaves a checkpoint."""
    save = Checkpoint.save

    def save_and_stop(self, step, *rest):
        save(self, step, *rest)
        if step == after_step:
            raise KeyboardInterrupt

    patch.setattr(Checkpoint, "due", lambda self: True)
    patch.setattr(Checkpoint, "save", save_and_stop)


def spoil_int8(patch):
    def negated(weights, rounded=onnx_int8.rounded):
        values, steps = rounded(weights)
        return -values, steps

    patch.setattr(onnx_int8, "rounded", negated)


def run_out_of_memory(patch, when):
    def exhausted(*arguments):
        raise MemoryError

    owner, name = {
        "reading a model": (storage, "load_file"),
        "building a model": (FeatureModel, "unpack"),
        "answering": (FeatureModel, "columns"),
        "resizing": (Image.Image, "resize"),
    }[when]
    patch.setattr(owner, name, exhausted)


def give_the_doctor(patch, checks):
    """By title: a function that returns the device's values and the CPU's."""
    taking_a_device = {title: lambda _, check=check: check() for title, check in checks.items()}
    patch.setattr(doctor, "_checks", lambda: taking_a_device)


def leave_the_doctor_no_models(patch):
    """None is downloaded or can be, and only the backbones' checks compute anything."""
    patch.setattr(doctor, "is_downloaded", lambda name: False)
    patch.setattr(doctor, "fetch_pretrained", None)
    patch.setattr(doctor, "_on_both", lambda *_: (np.ones(2), np.ones(2)))
