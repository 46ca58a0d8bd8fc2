import shutil
from pathlib import Path

import pytest
from video_files import X264, encode


@pytest.fixture(autouse=True)
def require_ffmpeg(working_directory):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the program ffmpeg")


@pytest.fixture(scope="session")
def clip_path(tmp_path_factory):
    """40 frames of H.264 at 25 frames a second, with B-frames and a key frame every 12."""
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    return Path(encode(path, f"{X264} -g 12 -sc_threshold 0 -movflags faststart"))
