"""What int8 products and merged tokens would gain in speed and cost in accuracy, in SigLIP 2.

python -m benchmarks.shortcuts DATA    # Farfield uses neither.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.embedded import Embedded, default_featurizer
from benchmarks.markdown import markdown
from benchmarks.measuring import timed
from benchmarks.shifts import by, cells
from farfield.core.linear import unit_length
from farfield.core.parallel import keep_freed_memory
from farfield.datasets.images import read_images
from farfield.features.images import SECOND
from farfield.methods.auto import ViewRegression
from farfield.networks.embedding import run_network
from farfield.networks.vit import LeanVit

SETS, MERGED = ("leaves", "waste"), 8  # tokens that each block merges away


class Int8Vit(LeanVit):
    """Weights have a scale for each output, and inputs one for each token."""

    def _packed(self, weight: Tensor, bias: Tensor) -> list[Tensor]:
        scales = weight.abs().amax(1) / 127
        rounded = (weight / scales[:, None]).round().to(torch.int8)
        packed = torch.ops.onednn.qlinear_prepack(rounded, [1536, weight.shape[1]])
        return [packed, scales, torch.zeros(len(scales), dtype=torch.long), bias.to(self.dtype)]

    def _linear(self, inputs: Tensor, layer: list[Tensor], activation: str = "none") -> Tensor:
        flat = inputs.flatten(0, 1)
        scales = torch.maximum(flat.amax(1, True), -flat.amin(1, True)).float() / 127
        rounded = torch.addcmul(torch.tensor(128.5), flat, 1 / scales).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, 128, *layer[:3], None, 1.0, 0, self.dtype, "none", [], ""
        )
        outputs = torch.addcmul(layer[3], products, scales.to(self.dtype))
        outputs = (
            F.gelu(outputs, approximate=self.approximation) if activation == "gelu" else outputs
        )
        return outputs.unflatten(0, inputs.shape[:2])


class MergingVit(LeanVit):
    """After each block the most alike tokens are averaged in pairs (Bolya et al., ICLR 2023)."""

    def _block(self, stream: Tensor, block: dict[str, list[Tensor]], number: int) -> Tensor:
        stream = super()._block(stream, block, number)
        first, second = stream[:, ::2], stream[:, 1::2]
        likeness, partners = (F.normalize(first, dim=2) @ F.normalize(second, dim=2).mT).max(2)
        merged, kept = likeness.argsort(1, descending=True).tensor_split([MERGED], 1)

        def wide(places: Tensor) -> Tensor:
            return places[..., None].expand(-1, -1, stream.shape[2])

        second = second.scatter_reduce(
            1, wide(partners.gather(1, merged)), first.gather(1, wide(merged)), "mean"
        )
        return torch.cat([first.gather(1, wide(kept)), second], dim=1)


def main(folder: str) -> None:
    encoder, sets = default_featurizer().second, [Embedded.of(Path(folder), name) for name in SETS]
    assert encoder is not None
    pixels, rows = [read_images(list(data.table["file"]), 224)[0] for data in sets], {}
    for name, kind in (("neither", LeanVit), ("int8", Int8Vit), ("merged tokens", MergingVit)):
        row: dict[str, object] = {}
        for dtype in (torch.float32, torch.bfloat16):
            run_network(network := kind(encoder, dtype), pixels[0][:6])
            seconds = timed(partial(run_network, network, pixels[0][:24]))[0]
            row[f"images/s in {str(dtype).removeprefix('torch.')}"] = 24 / seconds
        cosines, scores = [], list[tuple[str, str, float]]()
        for data, images in zip(sets, pixels, strict=True):
            view = data.views[SECOND] if kind is LeanVit else run_network(network, images)
            cosines.append((unit_length(view) * unit_length(data.views[SECOND])).sum(1).mean())
            changed = replace(data, views=data.views | {SECOND: view})
            scores += cells(changed, {"": by(ViewRegression())}, columns=["0", "3", "skewed"])
        means = pd.DataFrame(scores).groupby(1, sort=False)[2].mean()
        rows[name] = row | {"cosine": f"{np.mean(cosines):.3f}"} | means.to_dict()
    print(markdown(pd.DataFrame.from_dict(rows, "index").rename_axis("Shortcut")))


if __name__ == "__main__":
    keep_freed_memory()
    main(*sys.argv[1:])
