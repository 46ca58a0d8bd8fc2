#!/bin/bash
# Builds the wheel headrace-video, which `headrace[video]` installs, and prints its path. It holds
# the FFmpeg plugin with the minimal LGPL libraries of build_ffmpeg.sh, which take 4 CPU minutes.
#
#   scripts/video_wheel.sh [DIRECTORY]      (default: dist)
#
# FFmpeg's source package is copied there too, since whoever distributes the wheel must offer it.
# The tools come from the virtual environment $HEADRACE_VENV, or else from one that is made here.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

out=$(realpath -m "${1:-$root/dist}")
ffmpeg=$(realpath -m "${HEADRACE_FFMPEG:-$build-ffmpeg}")
install_packages build python video-wheel
"$root/scripts/build_ffmpeg.sh" "$ffmpeg" >&2
only=plugins/video/ffmpeg.so compile "$build-video" -Dffmpeg=enabled -Dtests=disabled \
    -Dgpu_kernels=disabled -Dpkg_config_path="$ffmpeg/lib/pkgconfig"
version=$(meson introspect --projectinfo "$build-video" |
    python3 -c 'import json, sys; print(json.load(sys.stdin)["version"])')

venv=${HEADRACE_VENV:-$("$root/scripts/environment.sh" "$root/python/packaging/wheel-tools.txt")}
PATH=$venv/bin:$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# headrace loads the subdirectory `video` of a plugin package only once a video is decoded.
info=$work/tree/headrace_video-$version.dist-info
mkdir -p "$work/tree/headrace_video/video" "$info/licenses" "$out"
cp "$build-video/plugins/video/ffmpeg.so" "$work/tree/headrace_video/video"
cp "$root/LICENSE" "$info/licenses"
cp "$ffmpeg/NOTICE.txt" "$info/licenses/FFmpeg.txt"
cp /usr/share/doc/libdav1d-dev/copyright "$info/licenses/dav1d.txt"
printf '[headrace.plugins]\nvideo = headrace_video\n' >"$info/entry_points.txt"
printf 'Wheel-Version: 1.0\nGenerator: headrace\nRoot-Is-Purelib: false\nTag: py3-none-linux_%s\n' \
    "$(uname -m)" >"$info/WHEEL"
cat >"$info/METADATA" <<END
Metadata-Version: 2.4
Name: headrace-video
Version: $version
Summary: Video decoding for headrace, with a minimal build of FFmpeg
License-Expression: Apache-2.0 AND LGPL-2.1-or-later AND BSD-2-Clause AND ISC
License-File: LICENSE
License-File: FFmpeg.txt
License-File: dav1d.txt
Requires-Dist: headrace==$version
END

{
    python -m wheel pack --dest-dir "$work" "$work/tree"
    # This copies the libraries under private names, so they cannot clash with another FFmpeg.
    LD_LIBRARY_PATH=$ffmpeg/lib auditwheel repair --wheel-dir "$work/final" "$work"/*.whl
} >&2
cp "$work"/final/*.whl "$ffmpeg"/source/ffmpeg_* "$out"
echo "$out/$(ls "$work/final")"
