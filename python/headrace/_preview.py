"""Preview grids for notebooks."""

import os
from typing import Unpack

from headrace._config import Config, Source
from headrace._settings import Path, Settings


class Preview:
    """An image of some samples, which Jupyter shows inline."""

    def __init__(self, png: bytes) -> None:
        self.png = png

    def save(self, path: Path) -> None:
        with open(path, "wb") as file:
            file.write(self.png)

    def _repr_png_(self) -> bytes:
        return self.png


def preview(
    source: Source = None,
    /,
    *,
    count: int | None = None,
    columns: int | None = None,
    size: int | None = None,
    frames: int | None = None,
    **settings: Unpack[Settings],
) -> Preview:
    """Draws the first samples of what `Loader(source, **settings)` would give.

    It shows `count` samples in `columns`, each image at `size`, and `frames` of each clip.
    """
    import tempfile  # slow to import

    config = Config(source, settings)
    with tempfile.TemporaryDirectory() as directory:
        output_path = os.path.join(directory, "preview.png")
        arguments = {
            "out": output_path,
            "count": count,
            "columns": columns,
            "size": size,
            "frames": frames,
        }
        config.native.run("preview", Config(None, arguments).native, config.runners)
        with open(output_path, "rb") as file:
            return Preview(file.read())
