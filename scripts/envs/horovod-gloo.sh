# shellcheck shell=bash
# Compiles Horovod with Gloo into $prefix. No registry has such a build.
need_packages g++ make cmake python3-dev

# Without optimisation, and without the copy of Gloo that only other frameworks link.
cat >"${prefix:?}/cheap-cmake" <<'EOF'
#!/bin/sh
[ "$1" = --build ] && exec cmake --build . --target tensorflow
exec cmake "$@" -DCMAKE_CXX_FLAGS_RELWITHDEBINFO="-DNDEBUG -w"
EOF
chmod +x "$prefix/cheap-cmake"

HOROVOD_CMAKE=$prefix/cheap-cmake MAKEFLAGS=-j1 \
    HOROVOD_WITH_GLOO=1 HOROVOD_WITHOUT_MPI=1 \
    HOROVOD_WITH_TENSORFLOW=1 HOROVOD_WITHOUT_PYTORCH=1 HOROVOD_WITHOUT_MXNET=1 \
    "$prefix/bin/pip" install -q --disable-pip-version-check --no-build-isolation --no-cache-dir \
    horovod==0.28.1
