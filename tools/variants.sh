# Sourced by ./dev: the builds beside build/dev, for the sanitizers, ARM and Windows.

# Sanitizers of this age cannot cope with the address randomisation of newer kernels.
unrandomised() {
  if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}

can_cross_build() { is_due "$1" && [[ $(uname -m) == x86_64 ]] && grep -qx ID=debian /etc/os-release; }

can_find_races() {
  is_due races || return 1
  local probe=$root/build/tsan/probe
  mkdir -p "${probe%/*}"
  c++ -fsanitize=thread -x c++ -o "$probe" - <<<'int main() {}' && unrandomised "$probe"
}

need_clang() { need_apt clang-14 libclang-rt-14-dev; }

need_arm() {
  need_apt g++-aarch64-linux-gnu qemu-user
  [[ -d $root/build/aarch64/root ]] ||
    "$root/tools/debian_root.sh" "$root/build/aarch64/root" arm64 python3 libpython3-dev "${libraries[@]}" >&2
}

need_windows() {
  need_apt dpkg-dev g++-mingw-w64-x86-64-posix llvm-14
  [[ -d $root/build/windows/libraries ]] || "$root/tools/windows_libraries.sh" "$root/build/windows/libraries" >&2
}

need_variants() {
  need_clang
  if can_cross_build arm; then need_arm; fi
  if can_cross_build windows; then need_windows && need_apt lld-14 wine wine64; fi
}

configure_variant() {
  local folder=$root/build/$1
  [[ -f $folder/build.ninja ]] || cmake -S "$root" -B "$folder" -G Ninja --log-level=WARNING \
    -DSMALTI_TESTS=ON -DSMALTI_CUDA=OFF "${@:2}" >&2
}

# One build serves the fuzzers and the C++ tests, under AddressSanitizer and UBSan.
build_sanitized() {
  CXX=clang++-14 configure_variant asan -DSMALTI_SANITIZE=address,undefined -DSMALTI_FUZZ=ON \
    -DPython_EXECUTABLE="$python"
  build_in "$root/build/asan" "$@"
}

build_for_windows() {
  configure_variant windows --toolchain "$root/cmake/windows.cmake" -DSMALTI_DATA=OFF \
    -DCMAKE_FIND_ROOT_PATH="$root/build/windows/libraries" -DSMALTI_WERROR="$(werror)"
  build_in "$root/build/windows" "$@"
}

build_variants() {
  build_sanitized
  if can_find_races; then
    configure_variant tsan -DSMALTI_SANITIZE=thread -DPython_EXECUTABLE="$python"
    build_in "$root/build/tsan" threads_test engine_test dataset_test
  fi
  if can_cross_build arm; then
    configure_variant aarch64 --toolchain "$root/cmake/aarch64.cmake" -DSMALTI_DATA=OFF \
      -DCMAKE_SYSROOT="$root/build/aarch64/root" -DSMALTI_WERROR="$(werror)"
    build_in "$root/build/aarch64" kernels_test capi_test
    # For ccache: the same flags, and a folder as deep.
    CMAKE_ARGS=-DSMALTI_WERROR=$(werror) SKBUILD_BUILD_DIR=build/aarch64_wheel \
      build_wheel "$root/build/aarch64/dist" --arm "$root/build/aarch64/root"
    rm -r "$root/build/aarch64_wheel"
  fi
  if can_cross_build windows; then build_for_windows; fi
}

test_variant() {
  unrandomised ctest --test-dir "$root/build/$1" --output-on-failure --no-tests=error "${@:2}"
}

test_variants() {
  # Converting all 16 million colours takes minutes here, and reaches no more memory than a few do.
  GTEST_FILTER='-*.EveryColour*:*.AllColours*' test_variant asan --parallel "$(nproc)" -E '^cuda$'
  if can_find_races; then
    TSAN_OPTIONS=die_after_fork=0 test_variant tsan -R '^(threads|engine|dataset)$'
  elif is_due races; then
    say "skipping ThreadSanitizer, which does not work on this machine"
  fi
  if can_cross_build arm; then
    test_variant aarch64 --parallel "$(nproc)" -R '^(kernels|capi)$'
  fi
  if can_cross_build windows; then
    export WINEPREFIX=$root/build/windows/wine WINEDEBUG=-all
    wineboot >&2
    ctest --test-dir "$root/build/windows" --output-on-failure --timeout 300 --no-tests=error
  fi
}
