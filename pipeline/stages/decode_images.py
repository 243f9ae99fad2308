"""Decode all the images once, into the array that training reads."""

from dataclasses import asdict

from farfield.core.files import file_digest, write_json
from farfield.core.parallel import cluster
from farfield.core.tables import read_table
from farfield.datasets.images import decode_to_file
from farfield.datasets.preprocessor import Preprocessor
from pipeline import paths
from pipeline.inputs import files_of, write_manifest
from pipeline.params import Params
from pipeline.runner import run_stage


def main(params: Params) -> None:
    listing = read_table(paths.IMAGE_LISTING)
    files = files_of(params, "images", listing)
    domains = [[files[row] for row in rows] for rows in listing.groupby("domain").indices.values()]
    preprocessor, size = Preprocessor.fit(domains, all_bands=False), params.chosen_recipe.image_size
    write_json(paths.PREPROCESSOR, asdict(preprocessor))
    with cluster(params.compute.workers):
        unreadable = decode_to_file(files, size, paths.PIXELS, preprocessor)
    causes = {
        listing["path"][row]: unreadable[file]
        for row, file in enumerate(files)
        if file in unreadable
    }
    # A listed file that was missing has no hash yet, and may be back by now.
    for row in listing.index[(listing["sha256"] == "") & ~listing["path"].isin(causes)]:
        listing.loc[row, "sha256"] = file_digest(files[row])
    write_manifest(params, listing, causes, paths.IMAGE_MANIFEST, paths.UNREADABLE_IMAGES)


if __name__ == "__main__":
    run_stage(main)
