# shellcheck shell=bash
# ./dev test: the unit tests, then the program itself under pytest.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source scripts/setup.sh

dir=build build_flags=() pytest_flags=()
while [[ ${1:-} == --full || ${1:-} == --sanitize ]]; do
    if [[ $1 == --sanitize ]]; then
        dir=build-sanitize build_flags=(--sanitize)
    fi
    pytest_flags+=("$1")
    shift
done

need_test_packages
build "${build_flags[@]}" all
prefix=$(tools test)
# Arguments pick end-to-end tests, so the units are left out then.
(($#)) || ctest --test-dir $dir --output-on-failure -j "$(nproc)"
exec "$prefix/bin/python" -m pytest -q "${pytest_flags[@]}" "$@"
