# shellcheck shell=bash
# Functions that install and build, for ./dev and its scripts. Source it from the project's root.

export HOWDAH_DEV_CACHE=${HOWDAH_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/howdah-dev}

BUILD_PACKAGES=(gcc libc6-dev cmake ninja-build pkg-config libevent-dev libjansson-dev libyaml-dev
    libcurl4-openssl-dev libssl-dev libexpat1-dev libarchive-dev libzstd-dev libcmocka-dev
    libprotobuf-c-dev protobuf-c-compiler libkrb5-dev libisal-dev)
PYTHON_PACKAGES=(python3 python3-venv ca-certificates libgomp1)
HDFS_PACKAGES=(default-jre-headless maven ca-certificates)
KERBEROS_PACKAGES=(krb5-kdc krb5-admin-server krb5-user openssl)
SLURM_PACKAGES=(libmunge2 libhwloc15 libnuma1 patchelf) # what slurm_prefix needs
SSH_PACKAGES=(openssh-client libwrap0 iproute2)

say() { echo "dev: $*" >&2; }

die() {
    say "$@"
    exit 1
}

need_root() {
    ((EUID == 0)) || die "the $1 cluster needs root, for its namespaces"
}

# Installs Debian packages where it may. Otherwise it says exactly what to install, and exits with 3.
need_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "not a Debian system: assuming that you have the equivalents of: $*"
        return
    fi
    local package missing=() root=()
    for package in $(printf '%s\n' "$@" | sort -u); do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        if ! sudo -n true 2>/dev/null; then
            say "packages are missing. Run this, then try again:
    sudo apt-get update && sudo apt-get install ${missing[*]}"
            exit 3
        fi
        root=(sudo -n)
    fi
    say "installing ${missing[*]}"
    local apt=("${root[@]}" env DEBIAN_FRONTEND=noninteractive
        apt-get -qq -o DPkg::Lock::Timeout=300)
    "${apt[@]}" update >&2 || say "could not refresh the package lists; trying the ones we have"
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
        die "could not install ${missing[*]}"
}

# All at once, so that a user who may not install them is told only once.
need_test_packages() {
    need_packages git iproute2 procps strace groff-base "${BUILD_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}" "${HDFS_PACKAGES[@]}" \
        "${KERBEROS_PACKAGES[@]}" "${SLURM_PACKAGES[@]}" "${SSH_PACKAGES[@]}"
}

# Until this shell exits, all its tests use one copy of each cluster that no test harms. Whichever
# needs one first starts it.
share_clusters() {
    export HOWDAH_DEV_KEEP="hdfs hdfs-kerberos hdfs-three kubernetes s3 ssh yarn yarn-kerberos"
    HOWDAH_DEV_CLUSTERS=$(mktemp -d)
    export HOWDAH_DEV_CLUSTERS
    trap './dev cluster down; rm -rf "$HOWDAH_DEV_CLUSTERS"' EXIT
}

# How many tests run at once: more than there are cores, since tests wait a lot. There is a cap,
# since each worker may start clusters of its own, which take gigabytes.
test_workers() {
    local cores
    cores=$(nproc)
    echo $((cores < 3 ? cores + 1 : 4))
}

build() {
    need_packages "${BUILD_PACKAGES[@]}"
    local dir=build sanitize=OFF log
    if [[ ${1:-} == --sanitize ]]; then
        dir=build-sanitize sanitize=ON
        shift
    fi
    [[ -f $dir/build.ninja ]] ||
        cmake -S . -B $dir -G Ninja -DHOWDAH_TESTS=ON -DHOWDAH_SANITIZE=$sanitize \
            -DHOWDAH_WERROR="${CI:-OFF}" >/dev/null
    log=$(ninja -C $dir "${@:-howdah}" 2>&1) || die "the build failed:
$log"
    grep -A6 'warning:' <<<"$log" >&2 || true
}

# Prints the prefix of an environment, installed first if need be. scripts/envs/NAME.txt lists
# packages from PyPI, NAME.conda packages from conda-forge, and NAME.npm packages from npm.
# scripts/envs/NAME.sh, if there is one, then adds to $prefix what has to be compiled.
tools() {
    local spec=scripts/envs/$1.txt step=scripts/envs/$1.sh prefix
    [[ -f $spec ]] || spec=scripts/envs/$1.conda
    [[ -f $spec ]] || spec=scripts/envs/$1.npm
    [[ -f $spec ]] || die "there is no scripts/envs/$1.txt, $1.conda or $1.npm"
    [[ -f $step ]] || step=/dev/null
    prefix=$HOWDAH_DEV_CACHE/envs/$1-$(cat "$spec" "$step" | sha256sum | cut -c1-12)
    mkdir -p "$HOWDAH_DEV_CACHE/envs"
    (
        flock 9
        [[ -f $prefix.ready && -d $prefix ]] && exit
        say "installing $spec"
        rm -rf "$prefix"
        mapfile -t packages < <(grep -v '^\(#\|$\)' "$spec")
        if [[ $spec == *.txt ]]; then
            need_packages "${PYTHON_PACKAGES[@]}"
            # The system's own, which outlives any environment that is active now.
            "$(PATH=/usr/bin:$PATH command -v python3)" -m venv "$prefix" &&
                "$prefix/bin/pip" install -q --disable-pip-version-check -r "$spec"
        elif [[ $spec == *.npm ]]; then
            command -v npm >/dev/null || need_packages nodejs npm
            npm install --global --prefix "$prefix" --ignore-scripts --loglevel error "${packages[@]}"
        else
            command -v micromamba >/dev/null ||
                die "$spec needs micromamba: see https://mamba.readthedocs.io"
            micromamba create -q -y -r "$HOWDAH_DEV_CACHE/mamba" -p "$prefix" \
                --override-channels -c conda-forge "${packages[@]}"
        fi >&2 || die "could not install $spec"
        # In a shell of its own: bash 5.2 may replace this one with the file's last command.
        # shellcheck source=/dev/null
        (source "$step") >&2 || die "$step failed"
        touch "$prefix.ready"
    ) 9>"$prefix.lock" || return 1
    echo "$prefix"
}

# unpacked_packages NAME FINISH PACKAGE... prints a folder that holds Debian's packages, in which the
# command FINISH has run. They are not installed, since that would add users and enable daemons.
unpacked_packages() {
    local prefix=$HOWDAH_DEV_CACHE/$1 finish=$2 packages=("${@:3}")
    mkdir -p "$HOWDAH_DEV_CACHE"
    (
        flock 9
        [[ -f $prefix/ready ]] && exit
        say "unpacking ${packages[*]}"
        rm -rf "$prefix" && mkdir "$prefix" && cd "$prefix" || exit
        apt-get -qq download "${packages[@]}" >&2 ||
            die "could not download them; try again after: sudo apt-get update"
        for package in ./*.deb; do
            dpkg-deb -x "$package" . && rm "$package" || exit
        done
        "$finish" && touch ready
    ) 9>"$prefix.lock" || return 1
    echo "$prefix"
}

relocate_slurm() {
    # The daemons tell by their names what they are.
    for daemon in usr/sbin/*-wlm; do
        mv "$daemon" "${daemon%-wlm}" || return
    done
    patchelf --set-rpath "$PWD"/usr/lib/*/slurm-wlm usr/bin/s* usr/sbin/slurm*
}

slurm_prefix() {
    need_packages "${SLURM_PACKAGES[@]}"
    unpacked_packages slurm relocate_slurm slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge
}

sshd_prefix() {
    need_packages "${SSH_PACKAGES[@]}"
    unpacked_packages sshd true openssh-server
}

# Prints a folder that holds what Kubernetes needs from Debian, unpacked so that no daemon is enabled.
# Where no cluster can run, it says what is missing, and exits with 3.
containerd_prefix() {
    local packages=(etcd-server containerd runc containernetworking-plugins catatonit)
    if ((EUID != 0)) || ! command -v micromamba >/dev/null || [[ ! -d /sys/fs/cgroup/memory ]]; then
        say "Kubernetes cannot start here. It needs:
    root, micromamba, and a kernel that uses cgroup v1"
        exit 3
    fi
    need_packages iproute2 openssl util-linux libseccomp2 "${PYTHON_PACKAGES[@]}"
    unpacked_packages containerd true "${packages[@]}"
}
