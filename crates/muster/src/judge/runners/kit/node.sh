#!/usr/bin/env bash
# Node runs its own tests, and those of Jest and Vitest. One that has been told how to report is left as it is.
runner=
for word in "$@"; do
    case $word in
    --test) runner=${runner:-node} ;;
    */jest | */jest.js) runner=${runner:-jest} ;;
    */vitest | */vitest.mjs) runner=${runner:-vitest} ;;
    -- | --test-reporter* | --json | --outputFile* | --listTests | --showConfig | bench | list) exec "$REAL" "$@" ;;
    esac
done
# Runs the tests, or only those of the files that muster names. Jest takes patterns, and Node from 21 on globs.
run_tests() {
    [ -n "${MUSTER_TEST_FILES:-}" ] || exec "$REAL" "$@"
    local file files=()
    while IFS= read -r file; do
        file=$MUSTER_TEST_ROOT/$file
        [ -f "$file" ] || continue
        [ "$runner" != jest ] || file=${file//[^A-Za-z0-9_\/-]/.}
        [ -z "${takes_globs:-}" ] || file=${file//[][\{\}()*\\]/?}
        files+=("$file")
    done <<<"$MUSTER_TEST_FILES"
    [ ${#files[@]} = 0 ] || "$REAL" "$@" "${files[@]}"
    exit 0
}
case $runner in
jest)
    claim_report jest
    run_tests "$@" --json "--outputFile=$REPORT"
    ;;
vitest)
    claim_report jest
    [[ " $* " == *" --reporter"* ]] || set -- "$@" --reporter=default
    run_tests "$@" --reporter=json "--outputFile.json=$REPORT"
    ;;
node)
    version=$("$REAL" --version)
    version=${version%%.*}
    if [ "${version#v}" -ge 20 ] && [[ ${NODE_OPTIONS:-} != *--test-reporter* ]]; then
        claim_report jsonl
        [ "${version#v}" -lt 21 ] || takes_globs=1
        # What it prints with no terminal.
        if [ "${version#v}" -ge 23 ]; then usual=spec; else usual=tap; fi
        run_tests "--test-reporter=$usual" --test-reporter-destination=stdout \
            "--test-reporter=${0%/bin/*}/node_reporter.mjs" "--test-reporter-destination=$REPORT" "$@"
    fi
    ;;
esac
exec "$REAL" "$@"
