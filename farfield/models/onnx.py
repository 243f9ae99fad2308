"""Writing a model as ONNX."""

import json
import logging
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from farfield.core.files import atomic


class _Graph(nn.Module):
    def __init__(self, views: nn.Module, head: nn.Module, finish: Callable) -> None:
        super().__init__()
        self.views, self.head, self.finish = views, head, finish

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        views = self.views(inputs)
        return tuple(self.finish(self.head(views), views).values())


def write_onnx(
    path: Path, views: nn.Module, example: Tensor, head: nn.Module,
    finish: Callable[[Tensor, dict[str, Tensor]], dict[str, Tensor]], classes: list[str],
) -> None:  # fmt: skip
    """`finish` turns the head's logits and the views into the named outputs."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    graph = _Graph(views, head, finish).cpu().eval()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        seen = views(example)
        program = torch.onnx.export(
            graph,
            (example,),
            input_names=["images" if example.dtype == torch.uint8 else "features"],
            output_names=list(finish(head(seen), seen)),
            dynamic_shapes=[{0: "n"}],
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props["classes"] = json.dumps(classes)
    with atomic(path) as partial:
        program.save(partial, external_data=False)
