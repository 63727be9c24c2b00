# Sourced by ./dev: the builds beside build/dev, for the sanitizers and for ARM.

# Sanitizers of this age cannot cope with the address randomisation of newer kernels.
unrandomised() {
  if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}

can_build_for_arm() { is_due arm && [[ $(uname -m) == x86_64 ]] && grep -qx ID=debian /etc/os-release; }

can_find_races() {
  is_due races || return 1
  local probe=$root/build/tsan/probe
  mkdir -p "${probe%/*}"
  c++ -fsanitize=thread -x c++ -o "$probe" - <<<'int main() {}' && unrandomised "$probe"
}

need_clang() { need_apt clang-14 libclang-rt-14-dev; }

need_variants() {
  need_clang
  can_build_for_arm || return 0
  need_apt g++-aarch64-linux-gnu qemu-user
  [[ -d $root/build/aarch64/sysroot ]] || "$root/tools/arm_sysroot.sh" "$root/build/aarch64/sysroot" >&2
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

build_variants() {
  build_sanitized
  if can_find_races; then
    configure_variant tsan -DSMALTI_SANITIZE=thread -DPython_EXECUTABLE="$python"
    build_in "$root/build/tsan" threads_test engine_test dataset_test
  fi
  if can_build_for_arm; then
    configure_variant aarch64 --toolchain "$root/cmake/aarch64.cmake" -DSMALTI_DATA=OFF \
      -DSMALTI_SYSROOT="$root/build/aarch64/sysroot" -DSMALTI_WERROR="$(werror)"
    build_in "$root/build/aarch64" kernels_test capi_test
  fi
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
  if can_build_for_arm; then
    test_variant aarch64 --parallel "$(nproc)" -R '^(kernels|capi)$'
  elif is_due arm; then
    say "skipping the cross build for ARM, which needs Debian on x86-64"
  fi
}
