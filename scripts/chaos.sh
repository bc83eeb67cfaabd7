# shellcheck shell=bash
# ./dev chaos: see tests/chaos/main.py.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source scripts/setup.sh

need_packages iproute2 procps
build howdah-hosts
prefix=$(tools test)
PYTHONPATH=$PWD/tests/e2e exec "$prefix/bin/python" tests/chaos/main.py "$@"
