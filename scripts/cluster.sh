# shellcheck shell=bash
# ./dev cluster: installs what the named clusters need, then hands over to cluster/main.py.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source scripts/setup.sh

need_packages python3
if [[ ${1:-} == up ]]; then
    names=${*:2}
    if [[ ${names:-hdfs} == *hdfs* || $names == *yarn* || $names == *opensearch* ]]; then
        need_packages "${HDFS_PACKAGES[@]}"
    fi
    if [[ $names == *spark* ]]; then
        need_packages default-jre-headless
    fi
    if [[ $names == *kerberos* || $names == *hardened* ]]; then
        need_packages "${KERBEROS_PACKAGES[@]}"
    fi
    if [[ $names == *yarn-hardened* ]]; then
        need_packages default-jdk-headless
    fi
    if [[ $names == *kubernetes* ]]; then
        HOWDAH_DEV_CONTAINERD=$(containerd_prefix)
        export HOWDAH_DEV_CONTAINERD
    fi
    if [[ $names == *slurm* ]]; then
        HOWDAH_DEV_SLURM=$(slurm_prefix)
        export HOWDAH_DEV_SLURM
    fi
    if [[ $names == *ssh* ]]; then
        need_root ssh
        HOWDAH_DEV_SSHD=$(sshd_prefix)
        export HOWDAH_DEV_SSHD
    fi
fi
exec "$(PATH=/usr/bin:$PATH command -v python3)" scripts/cluster/main.py "$@"
