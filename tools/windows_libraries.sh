#!/usr/bin/env bash
# usage: windows_libraries.sh FOLDER
#
# Builds the engine's libraries for Windows into a new FOLDER, for cmake/windows.cmake. Their sources
# are Debian's, and those that are only headers are copied from this system.
set -euo pipefail

toolchain=$(realpath "$(dirname "$0")/../cmake/windows.cmake")
prefix=$(realpath -m "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

mkdir -p lists/partial
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' 'Identifier: Packages' |
  sort -u >sources.list
options=(-qq -o "APT::Sandbox::User=$(id -un)" -o "Dir::Etc::SourceList=$scratch/sources.list"
  -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch")
apt-get "${options[@]}" update
apt-get "${options[@]}" source fmtlib googletest highway

staged=$scratch/staged$prefix
build() {
  cmake -S "$1" -B "$1/build" -G Ninja --log-level=ERROR --toolchain "$toolchain" \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_MESSAGE=NEVER "${@:2}"
  DESTDIR=$scratch/staged cmake --build "$1/build" --target install
}
build fmtlib-*/ -DFMT_DOC=OFF -DFMT_TEST=OFF
build googletest-*/ -DCMAKE_CXX_FLAGS_RELEASE=-O0
build highway-*/ -DBUILD_TESTING=OFF -DHWY_ENABLE_CONTRIB=OFF -DHWY_ENABLE_EXAMPLES=OFF -DHWY_ENABLE_TESTS=OFF

mkdir -p "$staged"/{share/cmake,licenses}
cp -r /usr/include/{nlohmann,protozero} "$staged/include"
(cd highway-*/ && cp -r --parents hwy/contrib/math "$staged/include")
cp -r /usr/share/cmake/nlohmann_json "$staged/share/cmake"
for package in libfmt-dev libhwy-dev libprotozero-dev nlohmann-json3-dev mingw-w64-common gcc-mingw-w64-base; do
  cp "/usr/share/doc/$package/copyright" "$staged/licenses/$package.txt"
done
mkdir -p "$(dirname "$prefix")"
mv "$staged" "$prefix"
