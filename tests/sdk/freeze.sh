#!/bin/bash
# Copies the headers that fix the ABI to abi/MAJOR.MINOR. Run it when that version is final, and
# never after its release. Those left out hold only helpers that are compiled into their users.
set -euo pipefail
cd "$(dirname "$0")"
headers=../../sdk/include
version=$(sed -n 's/^#define HR_ABI_M[AI][JN]OR //p' $headers/headrace/plugin.h | paste -sd.)

rm -rf "abi/$version/include"
mkdir -p "abi/$version"
cp -r $headers "abi/$version/"
rm "abi/$version"/include/headrace/{classes,csv,npy,tensor_proto,testing}.h
