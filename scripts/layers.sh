# shellcheck shell=bash
# Checks that the given files of src/ include only their own folder and those below it in the table
# of docs/architecture.md.
set -euo pipefail

# shellcheck disable=SC2016 # the backticks are Markdown's
order=$(grep '^| `src/' docs/architecture.md | cut -d'|' -f2 | grep -oP '(?<=`src/)\w+')
awk -v order="$order" '
    BEGIN { for (i = split(order, names); i; i--) depth[names[i]] = i }
    FNR == 1 {
        split(FILENAME, path, "/")
        own = path[2]
        if (!(own in depth)) { print FILENAME ": add src/" own " to docs/architecture.md"; bad = 1 }
    }
    /^#include "[a-z]+\// {
        split($2, target, "[\"/]")
        if (depth[target[2]] < depth[own]) { print FILENAME ":" FNR ": " $2 " is above " own; bad = 1 }
    }
    END { exit bad }
' "$@" >&2
