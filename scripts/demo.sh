# shellcheck shell=bash
# ./dev demo: XGBoost on four workers. Arguments are passed to `howdah run`.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source scripts/setup.sh

need_packages "${BUILD_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}"
build howdah
prefix=$(tools xgboost)
build/howdah run -f examples/xgboost_digits.yaml --python "$prefix/bin/python" "$@"
say "next, try: build/howdah show"
