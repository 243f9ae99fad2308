"""Draw washers, label some at the desk in Chromium, and save docs/desk.png.

python -m benchmarks.desk_picture
"""

import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import farfield
from farfield.core.seeding import random_stream
from farfield.datasets.washers import washer

CLASSES = "chipped", "scratched", "sound"
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
SAVED = re.compile("all saved$")


def main() -> None:
    rng, truth = random_stream("washers"), np.repeat(CLASSES, (35, 35, 110))
    truth, picture = rng.permutation(truth), Path("docs/desk.png").absolute()
    with tempfile.TemporaryDirectory() as home, chdir(home), sync_playwright() as playwright:
        files = {f"labeled/{name}/{n}.png": name for name in CLASSES for n in range(12)}
        for file, name in (files | {f"new/{n:03}.png": c for n, c in enumerate(truth)}).items():
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            washer(name, rng, file.startswith("new")).save(file)
        farfield.adapt("labeled", "new", backbone="fast", recall={"chipped": 0.9}).save("result")
        command = [sys.executable, "-m", "farfield", "label", "result", "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            assert server.stdout is not None
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=[OFFLINE]
            )
            page = browser.new_page(viewport={"width": 1280, "height": 860})
            page.goto(server.stdout.readline())
            for _ in range(45):
                row = int(page.inner_text("#path")[-7:-4])
                page.keyboard.press(str(CLASSES.index(truth[row]) + 1))
                expect(page.locator("#progress")).to_have_text(SAVED, timeout=60_000)
            page.wait_for_timeout(1000)
            page.screenshot(path=picture)
            server.terminate()
            server.communicate()
    Image.open(picture).quantize(128).save(picture, optimize=True)


if __name__ == "__main__":
    main()
