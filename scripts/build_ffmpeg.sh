#!/bin/bash
# Builds the minimal LGPL FFmpeg of the wheel headrace-video, from this Debian or Ubuntu system's
# source package. It has decoders and demuxers only, and no network code.
#
#   scripts/build_ffmpeg.sh DIRECTORY
#
# DIRECTORY gets lib/, include/, the source package in source/, and NOTICE.txt. JOBS sets the
# number of compiler processes.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

prefix=$(realpath -m "$1")
[[ ! -f $prefix/NOTICE.txt ]] || exit 0
install_packages video-wheel
options=(--disable-everything --disable-autodetect --disable-network --disable-programs
    --disable-doc --disable-debug --disable-static --enable-shared --disable-avdevice
    --disable-avfilter --disable-swresample --disable-swscale --enable-libdav1d
    '--enable-decoder=h264,hevc,libdav1d,vp9,mpeg4' '--enable-demuxer=mov,matroska,avi')

# Private package lists, so that the system needs no deb-src entry.
download_source() {
    local apt=(-o "Dir::Etc::SourceList=$prefix/apt/source.list" -o "Dir::Etc::SourceParts=$prefix/apt/parts"
        -o "Dir::State::Lists=$prefix/apt/lists" -o "Dir::Cache=$prefix/apt" -qq)
    mkdir -p "$prefix"/apt/{lists/partial,parts}
    # shellcheck disable=SC2016 # apt-get expands the fields
    apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
        'Identifier: Packages' "Origin: $(dpkg-vendor --query vendor)" |
        sort -u >"$prefix/apt/source.list"
    apt-get "${apt[@]}" update
    apt-get "${apt[@]}" source ffmpeg
}

mkdir -p "$prefix/source"
cd "$prefix/source"
compgen -G 'ffmpeg-*/' >/dev/null || download_source
cd ffmpeg-*/
[[ -f config.h ]] || ./configure --prefix="$prefix" "${options[@]}"
grep -q '^#define FFMPEG_LICENSE "LGPL version 2.1 or later"' config.h
make -s -j"${JOBS:-$(nproc)}" install
{
    echo "This wheel contains libavcodec, libavformat and libavutil of FFmpeg, under the GNU Lesser"
    echo "General Public License 2.1 or later. They are linked dynamically, and may be replaced."
    echo "Their source is unmodified: apt-get source ffmpeg=$(dpkg-parsechangelog -S Version)"
    echo "on $(dpkg-vendor --query vendor). They were configured with: ${options[*]}"
    echo
    cat COPYING.LGPLv2.1
} >"$prefix/NOTICE.txt"
