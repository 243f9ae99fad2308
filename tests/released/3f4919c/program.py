"""A user's program, written against release 3f4919c and passing there. Never edit it.

It runs in a copy of its folder, with the folder of 1f826b1's clips as its argument.
"""

import contextlib
import io
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import farfield
from farfield.cli import main


def command(line):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        main(line.split())
    return out.getvalue()


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"class": str})


# The stored result goes into another round, with each flag.
Path("more.csv").write_text("path,class\n5.png,007\n6.png,ants\n")
said = command(
    "adapt labeled new --out result --labels more.csv --method pooled --backbone hog --to-label 1 "
    "--check 0 --new-class ants --skip-unreadable --seed 1 --device cpu"
)
assert "result" in said and len(pd.read_csv("result/labels_used.csv")) == 7
assert list(pd.read_csv("result/to_label.csv")["purpose"]) == ["train"]
assert len(table(command("predict result new --device cpu"))) == 8
command("adapt labeled new --out result --backbone hog --forget-labels")
assert farfield.load("result").classes == ["007", "ant"]
assert "MiB" in command("cache")

# The same from Python.
rng, classes = np.random.default_rng(0), np.array(["cat", "dog"] * 40)
source = np.tile(np.eye(2), (40, 1)) + rng.normal(0, 0.05, (80, 2))
target = source + 0.3
first = farfield.adapt((source, classes), target, None, "auto", None, 0)
assert isinstance(first, farfield.Adaptation) and first.accuracy is None
assert list(first.predictions)[:5] == ["row", "path", "class", "score", "unfamiliar"]
assert first.class_shares == {"cat": 0.5, "dog": 0.5} and first.method and first.reason
asked = first.to_label(4, check=20)
assert list(asked) == ["row", "path", "purpose"] and (asked["purpose"] == "check").sum() == 20
asked["class"] = classes[asked["row"]]
second = farfield.adapt((source, classes), target, labels=asked, device="cpu")
assert (second.accuracy.value, second.accuracy.count, second.accuracy.high) == (1, 20, 1)
assert second.calibrated is False and all(isinstance(line, str) for line in second.summary)
second.save("features", 2, 5)
assert list(pd.read_csv("features/to_label.csv")["purpose"]) == ["train"] * 2 + ["check"] * 5
metrics = farfield.adapt((source, classes), target, earlier="features").metrics()
assert (metrics["train_labels"], metrics["check_labels"], metrics["accuracy"]) == (4, 20, 100)
assert {"method", "samples", "calibrated", "mean_score", "unfamiliar"} <= set(metrics)
for name in [
    "source_only",
    "centring",
    "coral",
    "linear_ot",
    "subspace",
    "self_training",
    "probe",
    "farfield",
]:
    assert farfield.adapt((source, classes), target, asked, name).method == name
for name in ("amkl", "kernel_amkl"):
    assert farfield.adapt((source, classes), target, asked, name).method == "kernel_amkl"

# Models, and their errors.
model = farfield.load("features/model.safetensors", device="cpu")
assert isinstance(model, farfield.Model) and model.about["line"] == "deploy"
assert model.predict(target)["class"].tolist() == classes.tolist()
assert farfield.embed("new", "hog", device="cpu").shape == (8, 900)
assert len(farfield.load("result").predict(farfield.embed("new", "hog"))) == 8
try:
    farfield.load("result").predict(["new/0.png", "gone.png"])
    raise AssertionError("gone.png was read")
except farfield.UnreadableFilesError as error:
    assert isinstance(error, farfield.FarfieldError)
    assert (len(error.causes), len(error.predictions)) == (1, 1)


# Comparisons, with a method of the user's own.
class Means(farfield.FewShotMethod):
    """The nearest class mean."""

    name = "means"
    needs = ("features",)

    class Settings(farfield.Settings):
        scale: float = 1

    def fit(self, data: farfield.TrainingSet):
        assert data.distances.shape == (1, len(data.rows), len(data.is_target))
        data.tables["notes"] = pd.DataFrame({"held_out": [len(data.validation)]})
        means = [data.features[data.labels == c].mean(0) for c in range(len(data.classes))]
        return farfield.LinearProbe(self.settings.scale * np.array(means), np.zeros(len(means)))


samples, domains = np.r_[source, target], ["a"] * 80 + ["b"] * 80
names = ["farfield", "kernel_farfield", "kernel_fr", "clda_matched", "auto"]
found = farfield.compare(
    samples, np.r_[classes, classes], domains, [*names, Means(scale=2)], source="a", target="b",
    shots=2, seeds=[0], recipe=farfield.Recipe(adapt={"steps": 3}), device="cpu",
    params={"clda": {"farfield": {"teacher": 0.9}}, "methods": {"fr": {"C": 2}}},
)  # fmt: skip
assert isinstance(found, farfield.Comparison) and "notes" in found.tables
assert found.summary("map")["method"].tolist() == [*names, "means"]
found.model("kernel_farfield").save("kernel.safetensors")
assert farfield.load("kernel.safetensors").predict(target)["class"].tolist() == classes.tolist()

images = rng.integers(0, 50, (40, 16, 16, 3), np.uint8)
images[::2, :8] += 200
unseen = farfield.compare_unseen(
    images, [0, 1] * 20, np.repeat(["a", "b"], 20), ["hog", "farfield"], tau=0.2,
    params={"udg": {"settings": "all_correlated", "fractions": 100}},
    recipe=farfield.Recipe(image_size=16, pretrain={"steps": 2, "batch_size": 8}),
)  # fmt: skip
assert set(unseen.scores["method"]) == {"hog", "farfield"}
assert unseen.model("hog").predict(images)["class"].tolist() == ["0", "1"] * 20

distances = np.linalg.norm(samples[:, None] - samples, axis=2)
known = np.r_[np.arange(84) % 2, np.full(76, -1)]
estimator = farfield.AdaptiveMKL(C=1).fit(distances, known, np.arange(160) >= 80)
assert estimator.predict(distances[80:]).tolist() == [0, 1] * 40

# Clips.
clip = shutil.copy(Path(sys.argv[1], "across.avi"), "across.avi")
events = farfield.timeline("clips_adapted.safetensors", clip, window=1.5, keep_unfamiliar=True)
assert list(events) == ["path", "start", "end", "class", "score"] and len(events)
flags = "--window 1.5 --stride 0.5 --keep-unfamiliar --vtt a.vtt --picture a.png --device cpu"
assert len(table(command(f"timeline clips_adapted.safetensors {clip} {flags}")))
assert Path("a.vtt").read_text().startswith("WEBVTT") and Path("a.png").exists()
