#!/usr/bin/env bash
# usage: debian_root.sh FOLDER ARCHITECTURE PACKAGE...
#
# Unpacks Debian's packages, with all that they depend on, into a new FOLDER. None of their scripts
# run. It keeps package lists of its own, so the system learns of no new architecture.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
root=$scratch/root
mkdir -p "$scratch"/{lists,archives}/partial "$root"/{usr/{bin,lib,lib64,sbin},var/lib/dpkg/info}
ln -s usr/{bin,lib,lib64,sbin} "$root"
touch "$scratch/status"
options=(-qq -o "APT::Architecture=$2" -o "APT::Architectures=$2" -o "APT::Sandbox::User=$(id -un)"
  -o "Dir::State::Lists=$scratch/lists" -o "Dir::State::Status=$scratch/status" -o "Dir::Cache=$scratch"
  -o Debug::NoLocking=true)

apt-get "${options[@]}" update
apt-get "${options[@]}" install --download-only --no-install-recommends "${@:3}"
for package in "$scratch"/archives/*.deb; do
  dpkg-deb --fsys-tarfile "$package" | tar -xv --keep-directory-symlink -C "$root" |
    cut -c2- >"$root/var/lib/dpkg/info/$(dpkg-deb --field "$package" Package).list"
done
# An absolute link would lead out of the folder.
find "$root" -lname '/*' | while read -r link; do ln -sfnr "$root$(readlink "$link")" "$link"; done
mkdir -p "$(dirname "$1")"
mv "$root" "$1"
