#!/usr/bin/env bash
# usage: build_wheel.sh SOURCE OUTPUT_FOLDER
#
# Builds a wheel that carries the system libraries it links. Arrow is left out: it comes with
# pyarrow, and two copies cannot share a process. So is cuBLAS, for its size, and so are libheif and
# libtiff, whose usual builds link GPL code. Needs pyproject.toml's `wheel` group on PATH.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

pyproject-build --wheel --outdir "$scratch" "$1"
auditwheel repair --exclude 'libarrow.so*' --exclude 'libparquet.so*' --exclude 'libcublas*' \
  --exclude 'libheif.so*' --exclude 'libtiff.so*' --wheel-dir "$2" "$scratch"/*.whl
