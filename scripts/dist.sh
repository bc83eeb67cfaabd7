# shellcheck shell=bash
# ./dev dist: builds a wheel and a tarball in dist/, and checks them on a bare glibc 2.28.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source scripts/setup.sh

if [[ ${1:-} != --no-check ]]; then
    # These tests come back here for the build.
    ./dev test --full tests/e2e/dist
    exec ls -1sh dist
fi
[[ $(uname -m) == x86_64 ]] || die "dist has a toolchain only for x86-64; here, use: pip wheel ."
need_packages cmake ninja-build
prefix=$(tools dist)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
PATH=$prefix/bin:$PATH PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig CC=$prefix/bin/gcc \
    CFLAGS="-isystem $prefix/include -ffile-prefix-map=$PWD=." \
    LDFLAGS="-L$prefix/lib -Wl,-rpath,$prefix/lib" \
    python -m build --wheel --no-isolation --skip-dependency-check -o "$work" \
    -Cbuild-dir=build-dist -Ccmake.define.HOWDAH_BUNDLED=ON >"$work/log" 2>&1 ||
    die "the build failed:
$(cat "$work/log")"
rm -rf dist
PATH=$prefix/bin:$PATH python scripts/bundle.py "$work"/*.whl dist
