"""Draws the pictures of exploring.md by running its code: `python docs/pictures.py`."""

import contextlib
import io
import re
import tempfile
from pathlib import Path

from matplotlib import pyplot
from PIL import Image

DOCS = Path(__file__).resolve().parent

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec("\n".join(re.findall(r"```python\n(.*?)```", (DOCS / "exploring.md").read_text(), re.DOTALL)), globals())
    (DOCS / "pictures").mkdir(exist_ok=True)
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(picture := io.BytesIO(), dpi=100)
        Image.open(picture).convert("RGB").quantize().save(DOCS / f"pictures/exploring_{number}.png")
