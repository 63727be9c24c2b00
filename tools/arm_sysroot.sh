#!/usr/bin/env bash
# usage: arm_sysroot.sh FOLDER
#
# Unpacks Debian's arm64 builds of the engine's libraries into FOLDER, for cmake/aarch64.cmake. It
# keeps package lists of its own, so the system learns of no new architecture.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/lists/partial" "$scratch/root"
touch "$scratch/status"
options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
  -o "Dir::State::Lists=$scratch/lists" -o "Dir::State::Status=$scratch/status" -o "Dir::Cache=$scratch")

apt-get "${options[@]}" update
# The names of these two carry their versions.
mapfile -t runtime < <(apt-cache "${options[@]}" depends --important libfmt-dev libhwy-dev | grep -oE 'lib(fmt|hwy)[0-9]\w*')
(cd "$scratch" && apt-get "${options[@]}" download "${runtime[@]}" \
  libfmt-dev libgmock-dev libgtest-dev libhwy-dev libprotozero-dev nlohmann-json3-dev)
for package in "$scratch"/*.deb; do dpkg-deb --extract "$package" "$scratch/root"; done
mkdir -p "$(dirname "$1")"
mv "$scratch/root" "$1"
