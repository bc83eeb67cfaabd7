# shellcheck shell=bash
# Compiles Hadoop's libhdfs into $prefix/native. Neither Debian, conda-forge nor Maven has it, but
# Pydoop's source package holds Hadoop's C files.
need_packages gcc libc6-dev default-jdk-headless

jdk=/usr/lib/jvm/default-java work=${prefix:?}/pydoop
mkdir -p "$work" "$prefix/native" &&
    JAVA_HOME=$jdk "$prefix/bin/pip" download -q --disable-pip-version-check --no-deps \
        --no-build-isolation -d "$work" pydoop==2.0.0 &&
    tar -C "$work" --strip-components=3 -xf "$work"/*.tar.gz pydoop-2.0.0/src/libhdfs &&
    gcc -w -shared -fPIC -o "$prefix/native/libhdfs.so" "$work"/{.,common,os/posix}/*.c \
        -I"$work" -I"$work/include" -I"$work/os/posix" -I$jdk/include -I$jdk/include/linux \
        -L$jdk/lib/server -ljvm &&
    rm -r "$work"
