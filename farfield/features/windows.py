"""What a timeline needs of a model of clips."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from farfield.core.settings import Extraction

if TYPE_CHECKING:
    from farfield.networks.encoders import Encoder
    from farfield.video.features import ClipFeatures


@dataclass(frozen=True)
class WindowScorer:
    extraction: Extraction
    uses_sift: bool
    seconds: float  # the training clips' median length
    encoder: "Encoder | None"
    device: Any
    # From local features and the backbone's feature (or an empty one) to scores and `unfamiliar`.
    classify: Callable[["ClipFeatures", np.ndarray], tuple[np.ndarray, float]]
    thresholds: Sequence[float] = ()  # of each tag, if events may overlap

    @contextmanager
    def side_by_side(self) -> Iterator[int]:
        """Yield how many threads should score windows. Within, each thread computes alone."""
        with threadpool_limits(1, user_api="blas"):
            if self.encoder is None:
                yield 1
                return
            from farfield.networks.kept_features import cores_apart

            with cores_apart(self.encoder) as threads:
                yield threads

    def fit_frame(self, frame: np.ndarray) -> np.ndarray:
        from farfield.video.frames import fit_frame  # Only a backbone needs torch.

        assert self.encoder is not None
        return fit_frame(frame, self.encoder.architecture)

    def score(
        self, clip: "ClipFeatures", frames: Sequence[Any], contrast: tuple[int, int]
    ) -> tuple[np.ndarray, float]:
        if self.encoder is None:
            return self.classify(clip, np.zeros(0))
        from farfield.networks.devices import choose_device
        from farfield.video.frames import embed_clips, frame_numbers, stretch

        numbers = frame_numbers(len(frames), self.encoder.architecture)
        seen = stretch([frames[number] for number in numbers], *contrast)
        (feature,) = embed_clips(self.encoder, [seen], choose_device(str(self.device)))
        return self.classify(clip, feature)
