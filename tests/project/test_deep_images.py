import sys

import numpy as np
import yaml
from PIL import Image

import farfield
from tests.commands import run
from tests.support import TINY
from tests.tables import read_table


def test_a_comparison_and_its_models_share_one_range_of_deep_images(tmp_path):
    rng = np.random.default_rng(0)
    for domain in ("day", "night"):
        for name, level in (("cool", 29300), ("hot", 33300)):
            (folder := tmp_path / "frames" / domain / name).mkdir(parents=True)
            for number in range(12):
                values = rng.normal(level, 50, (16, 16)).astype("u2")
                Image.fromarray(values).save(folder / f"{number}.tif")
    run(sys.executable, "-m", "farfield", "init", project := tmp_path / "study")
    params = yaml.safe_load((project / "params.yaml").read_text())
    params |= {"images": "../frames", "videos": "none", "features": "none", "device": "cpu"}
    params["recipes"]["quick"] = TINY.model_dump()
    params["clda"] |= {"methods": ["s_plus_t"], "export": "s_plus_t"}
    (project / "params.yaml").write_text(yaml.safe_dump(params))
    run("dvc", "repro", "clda", cwd=project)

    pixels = np.load(project / "data/images/pixels.npy")
    manifest = read_table(project / "data/images/manifest.csv")
    is_hot = (manifest["class"] == "hot").to_numpy()
    assert pixels[~is_hot].max() + 100 < pixels[is_hot].min()
    model = farfield.load(project / "models/clda")
    from_files = model.predict([tmp_path / "frames" / path for path in manifest["path"]])
    preprocessor = model.featurizer.preprocessor
    assert (preprocessor.read(tmp_path / "frames" / manifest["path"][0], 16) == pixels[0]).all()
    expected = read_table(project / "reports/clda/predictions.csv")
    said = from_files["class"].set_axis(manifest["path"])[expected["path"]]
    assert said.tolist() == expected["predicted"].tolist()
