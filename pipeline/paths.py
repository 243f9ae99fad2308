"""Where the stages keep their files. dvc.yaml names the same places."""

import os
from pathlib import Path

METHODS = Path("methods")
STAMPS = Path("data/stamps")

IMAGE_LISTING = Path("data/images/listing.csv")
IMAGE_MANIFEST = Path("data/images/manifest.csv")
UNREADABLE_IMAGES = Path("data/images/unreadable.csv")
PIXELS = Path("data/images/pixels.npy")
PREPROCESSOR = Path("data/images/preprocessor.json")
BACKBONES = Path("data/backbones")
BACKBONE_WEIGHTS = "encoder.safetensors"  # in a line's folder there, if it is pretrained

UDG_SPLITS = Path("data/udg/splits")
UDG_ENCODERS = Path("data/udg/encoders")
UDG_SCORES = Path("data/udg/scores")
UDG_BASELINES = Path("data/udg/baselines")

CLDA_SPLITS = Path("data/clda/splits")
CLDA_CLASSIFIERS = Path("data/clda/classifiers")
CLDA_ON_FEATURES = Path("data/clda/on_features")

CLIP_MANIFEST = Path("data/videos/manifest.csv")
UNREADABLE_CLIPS = Path("data/videos/unreadable.csv")
CLIP_SPLITS = Path("data/videos/splits")
CLIP_FEATURES = Path("data/videos/features")
FRAME_FEATURES = Path("data/videos/frame_features")
CODEBOOKS = Path("data/videos/codebooks.safetensors")
DISTANCES = Path("data/videos/distances")
CLIP_EXAMPLES = Path("data/videos/examples.safetensors")

REPORTS = Path("reports")
PLOTS = REPORTS / "plots"
MODELS = Path("models")


def project() -> Path:
    """The user's own checkout, also when DVC runs a queued experiment in a copy of it."""
    return Path(os.environ.get("DVC_ROOT", ".")).absolute()


def cache(name: str) -> Path:
    """Work kept by content, outside DVC's outputs. Deleting it only costs time."""
    return project() / "data" / "cache" / name


def digests(key: str) -> Path:
    """Where the hashes of the files that a param names are remembered."""
    return cache("digests") / f"{key}.json"


def users_path(name: str) -> Path:
    return project() / Path(name).expanduser()


def clip_features(row: int) -> Path:
    return CLIP_FEATURES / f"{row:06}.safetensors"
