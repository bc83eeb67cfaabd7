# shellcheck shell=bash
# ./dev bench NAME: runs bench/NAME.py, which installs its own peers.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source scripts/setup.sh

[[ -f bench/${1:-}.py ]] ||
    die "name a benchmark: $(grep -l __main__ bench/*.py | xargs basename -s .py | xargs)"
build howdah
prefix=$(tools test)
exec "$prefix/bin/python" "bench/$1.py" "${@:2}"
