"""A frozen backbone's features of many samples, each computed once for its content."""

import json
import logging
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from farfield.core.errors import FarfieldError
from farfield.core.feature_cache import FeatureCache
from farfield.core.files import fingerprint
from farfield.core.parallel import ahead, core_count, on_cluster, progress, spread
from farfield.datasets.inputs import Picture, content_keys
from farfield.datasets.preprocessor import CODE, Preprocessor
from farfield.networks.devices import CPU
from farfield.networks.encoders import Encoder, weights_of
from farfield.networks.inference import fastest_precision, frozen_features

log = logging.getLogger(__name__)
_CODE = """edges embedding encoders hog hugging_face inference last_blocks layers mobilenet
regions vit"""
_MOST_CHUNKS_AT_ONCE = 8  # on a CPU, since each may hold a bfloat16 copy of the weights
Results = list[np.ndarray | str]  # for each sample its pixels or features, or why it has none


def _of_images(encoder: Encoder, pixels: list[np.ndarray], device: torch.device) -> np.ndarray:
    return frozen_features(encoder, np.stack(pixels), device)


@dataclass(frozen=True)
class Reader:
    """How one kind of sample gets to the backbone."""

    load: Callable[[Any], np.ndarray]  # a sample's pixels
    code: Sequence[object]  # the files and the settings that decide them
    chunk: int  # samples at once
    features: Callable[[Encoder, list[np.ndarray], torch.device], np.ndarray] = _of_images
    width: int = 0  # of those features, if they are not the encoder's own

    def try_load(self, sample: Any) -> np.ndarray | str:
        try:
            return self.load(sample)
        except FarfieldError as error:
            return str(error)

    def load_all(self, samples: Sequence[Any]) -> Results:
        return list(map(self.try_load, samples))

    def embed_all(self, encoder: Encoder, loaded: Results, device: torch.device) -> Results:
        read = [pixels for pixels in loaded if not isinstance(pixels, str)]
        features = iter(self.features(encoder, read, device) if read else ())
        return [each if isinstance(each, str) else next(features) for each in loaded]

    def key(self, encoder: Encoder, device: torch.device) -> str:
        """A hash of all that decides a sample's features, besides its content."""
        return fingerprint(
            json.dumps(asdict(encoder.architecture), sort_keys=True),
            (device.type, fastest_precision(device)),
            *(Path(__file__).with_name(f"{name}.py") for name in _CODE.split()),
            self.features.__name__,
            *self.code,
            *(array for _, array in sorted(weights_of(encoder).items())),
        )


@dataclass
class Wait:
    """Announces once how long all the passes over the same files will take."""

    passes: list[Encoder]  # those that are still to come
    advice: str = ""
    is_announced: bool = False
    scale: float = 1  # how many times as many files the whole run has as the current pass

    def timing(
        self, encoder: Encoder, results: Iterator[Results], chunks: int, files: int
    ) -> Iterator[Results]:
        """The first chunk is not timed, since it sets the backbone up."""
        self.passes.remove(encoder)
        work = chunks * self.scale * (1 + sum(map(_cost, self.passes)) / _cost(encoder))
        timed, start = 2 * min(core_count(), _MOST_CHUNKS_AT_ONCE), 0.0
        for number, result in enumerate(results):
            start = start or time.monotonic()
            minutes = (time.monotonic() - start) / timed * work / 60
            if number == timed and minutes >= 1 and not self.is_announced:
                self.is_announced = True
                shown = f"{minutes:.1f}" if minutes < 5 else f"{minutes:.0f}"
                log.warning(
                    "The features take about %s min for %s new files, and are cached for later "
                    "runs. %s",
                    *(shown, f"{files * self.scale:,.0f}", self.advice),
                )
            yield result


def _cost(encoder: Encoder) -> float:
    """A network's time grows with its weights, and a transformer's with its tokens too."""
    patch = encoder.architecture.config.get("patch_size", 16)
    tokens = (encoder.architecture.image_size / np.mean(patch)) ** 2
    return float(tokens * (1 + sum(weights.numel() for weights in encoder.parameters())))


def picture_reader(
    encoder: Encoder, device: torch.device, preprocessor: Preprocessor | None = None, group: int = 0
) -> Reader:
    """`group` is the number of the three bands that it reads."""
    size, preprocessor = encoder.architecture.image_size, preprocessor or Preprocessor()
    chunk = max(12, (2**19 if device.type == "cpu" else 2**23) // size**2)
    load = partial(preprocessor.read, size=size, group=group)
    return Reader(load, [*CODE, preprocessor, group], chunk)


def embed_pictures(
    encoder: Encoder, pictures: Sequence[Picture], device: torch.device, cache: Path,
    contents: Sequence[str] | None = None,
) -> tuple[np.ndarray, dict[int, str]]:  # fmt: skip
    """The readable pictures' features, and the cause for each other one, by its place.

    `contents` are the hashes of the files that the pictures came from, if they are known.
    """
    contents = content_keys(pictures) if contents is None else contents
    return kept_features(
        encoder, picture_reader(encoder, device), pictures, contents, device, cache
    )


def kept_features(
    encoder: Encoder, reader: Reader, samples: Sequence[Any], contents: Sequence[str],
    device: torch.device, cache: Path | None, wait: Wait | None = None,
) -> tuple[np.ndarray, dict[int, str]]:  # fmt: skip
    """As `embed_pictures`. A sample whose content is in the cache is not even decoded.

    `wait` announces a long run. With no `cache`, nothing is hashed or written.
    """
    if cache is None:
        return _gathered(_in_turn(encoder, reader, samples, device), reader.width or encoder.width)
    store, model = FeatureCache(cache), reader.key(encoder, device)
    keys = [f"{model} {content}" if content else str(n) for n, content in enumerate(contents)]
    known: dict[str, Any] = store.read(keys)
    waiting = list({key: place for place, key in enumerate(keys) if key not in known}.values())
    chunks = [waiting[at : at + reader.chunk] for at in range(0, len(waiting), reader.chunk)]
    computed = _compute(encoder, reader, [[samples[n] for n in c] for c in chunks], device, model)
    with progress(None, "features", total=len(waiting)) as bar:
        timed = (wait or Wait([encoder])).timing(encoder, computed, len(chunks), len(waiting))
        for chunk, results in zip(chunks, timed, strict=True):
            new = {keys[place]: result for place, result in zip(chunk, results, strict=True)}
            store.write({k: v for k, v in new.items() if " " in k and not isinstance(v, str)})
            known |= new
            bar.update(len(chunk))
    return _gathered([known[key] for key in keys], reader.width or encoder.width)


def _gathered(results: Results, width: int) -> tuple[np.ndarray, dict[int, str]]:
    causes = {place: each for place, each in enumerate(results) if isinstance(each, str)}
    features = [each for each in results if not isinstance(each, str)]
    return np.array(features, np.float32).reshape(-1, width), causes


def _in_turn(
    encoder: Encoder, reader: Reader, samples: Sequence[Any], device: torch.device
) -> Results:
    """Other threads only decode, so that torch's thread count can stay as it is."""
    results: Results = []
    loaded = (
        ahead(reader.try_load, samples, core_count(), lead=reader.chunk)
        if len(samples) > 1
        else map(reader.try_load, samples)
    )
    while chunk := list(islice(loaded, reader.chunk)):
        results += reader.embed_all(encoder, chunk, device)
    return results


def _compute(
    encoder: Encoder, reader: Reader, chunks: list[list], device: torch.device, model: str
) -> Iterator[Results]:
    if chunks and on_cluster():
        # As an array, the weights travel to each worker once.
        packed = np.frombuffer(pickle.dumps(encoder.cpu()), np.uint8)
        chunks = [[s.absolute() if isinstance(s, Path) else s for s in chunk] for chunk in chunks]
        yield from spread(partial(_on_worker, reader, device, model), chunks, "chunks", packed)
    elif device.type == "cpu":
        yield from _side_by_side(encoder, reader, chunks)
    else:
        for loaded in ahead(reader.load_all, chunks, core_count()):
            yield reader.embed_all(encoder, loaded, device)


def _side_by_side(encoder: Encoder, reader: Reader, chunks: list[list]) -> Iterator[Results]:
    """A chunk for each core: cores that shared a batch would all wait while one decodes."""

    def work(chunk: list) -> Results:
        return reader.embed_all(encoder, reader.load_all(chunk), CPU)

    # The first chunk sets the backbone up, and too few others would leave cores idle.
    enough = len(chunks) > min(torch.get_num_threads(), _MOST_CHUNKS_AT_ONCE)
    shared = 1 if enough else len(chunks)
    yield from map(work, chunks[:shared])
    with cores_apart(encoder) as workers:
        yield from ahead(work, chunks[shared:], workers)


@contextmanager
def cores_apart(encoder: Encoder) -> Iterator[int]:
    """Yield how many new threads can run the encoder at once, each on cores of its own."""
    cores, was_training = torch.get_num_threads(), encoder.training
    threads = -(-cores // _MOST_CHUNKS_AT_ONCE)
    encoder.eval()
    torch.set_num_threads(threads)  # A new thread takes this number.
    try:
        yield cores // threads
    finally:
        torch.set_num_threads(cores)
        encoder.train(was_training)


_unpacked: dict[str, Encoder] = {}  # a worker's latest backbone


def _on_worker(
    reader: Reader, device: torch.device, model: str, samples: list, packed: np.ndarray
) -> Results:
    if (encoder := _unpacked.get(model)) is None:
        _unpacked.clear()
        # It stays in eval mode, so that a worker's threads can share it.
        encoder = _unpacked[model] = pickle.loads(packed.tobytes()).eval()
    return reader.embed_all(encoder, reader.load_all(samples), device)
