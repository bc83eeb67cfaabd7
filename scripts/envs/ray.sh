# shellcheck shell=bash
# Ray comes from PyPI, beside the same PyTorch as the other launchers have.
"${prefix:?}/bin/pip" install -q --disable-pip-version-check 'ray[train]==2.60.0'
