#!/bin/bash
# ./dev lint [FILES]: runs every check, then fails if any did.
set -euo pipefail
source scripts/common.sh

need build lint
files=$(source_files "$@")
[[ $files ]] || die "no source files in: $*"
failed=()

# check NAME PATTERN COMMAND...: runs the command on the files that match the Perl pattern.
check() {
    local name=$1 matching
    mapfile -t matching < <(grep -P "$2" <<<"$files")
    ((${#matching[@]})) || return 0
    step "$name"
    "${@:3}" "${matching[@]}" || failed+=("$name")
}

tidy() {
    local flags
    # shellcheck disable=SC2016 # make expands these
    flags=$(run_make -s --eval 'flags: ; @echo '\''$(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS)'\' \
        flags)
    printf '%s\n' "${@/#/$PWD/}" | (cd "$RDMABENCH_BUILD" &&
        xargs -P "$JOBS" -I FILE sh -c "clang-tidy --quiet \"\$0\" -- -std=gnu11 $flags" FILE) 2>&1 |
        sed '/^[0-9]* warnings\? generated\.$/d'
}

# A circle may run through files that were not named, so this looks at them all.
cycles() {
    source_files 'daemon/*.c' | xargs "$PYTHON" scripts/check_cycles.py
}

if grep -q '\.[ch]$' <<<"$files"; then
    # This is the compiler's check, with -Werror; clang-tidy needs the generated headers too.
    build_all
fi
if grep -q '\.js$' <<<"$files"; then
    need lint-js
fi

check clang-format '\.[ch]$' clang-format --dry-run --Werror
check layers '^daemon/.*\.[ch]$' "$PYTHON" scripts/check_layers.py
check cycles '^daemon/.*\.[ch]$' cycles
check shellcheck '\.sh$|^dev$|^\.ci/run$' shellcheck --external-sources
check flake8 '\.py$' "$PYTHON" -m flake8
check mypy '^(?!.*/(test_[^/]*|conftest)\.py$).*\.py$' "$PYTHON" -m mypy --no-error-summary
check eslint '\.js$' env NODE_PATH=/usr/share/nodejs /usr/bin/eslint -f unix --max-warnings 0
check tsc '^daemon/web/.*\.js$' /usr/bin/tsc --allowJs --checkJs --noEmit --strict \
    --target es2020 --moduleResolution node --lib es2021,dom,dom.iterable
check clang-tidy '\.c$' tidy

((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
step "Lint is clean"
