"""Refuse a wrong params.yaml before any work."""

from pipeline.core.files import write_text
from pipeline.stages.shared import paths
from pipeline.stages.shared.params import Params
from pipeline.stages.shared.runner import run_stage
from pipeline.stages.shared.watching import ensure_watches


def main(params: Params) -> None:
    ensure_watches()
    write_text(paths.CHECKED, f"params.yaml is valid, in version {params.version}\n")


if __name__ == "__main__":
    run_stage(main)
