#!/bin/sh
# Functions for a shell that leads a process group. $proc is where /proc is, if the system has it.
children=${proc:?}/$$/task/$$/children

# Sets $pids to the processes that this shell answers for, but for $watcher.
list_processes() {
    found=
    if [ -r "$children" ]; then
        read -r found <"$children"
    else
        # With no subreaper an orphan is no child of ours. It is still in the group, or descends from one that is.
        found=$(/bin/ps -A -o pid= -o ppid= -o pgid= -o stat= | /usr/bin/awk -v group=$$ '
            $4 !~ /^Z/ { parent[$1] = $2; member[$1] = ($3 == group) }
            END {
                for (pid in parent) {
                    for (up = pid; (up in parent) && up + 0 > 1 && !member[up]; up = parent[up]) continue
                    if (member[up] && pid != group) print pid
                }
            }')
    fi
    pids=
    for pid in $found; do
        [ "$pid" != "${watcher:-}" ] || continue
        # `ps` lists itself. A child that has died since the list was read still counts, for its orphans are now ours.
        if [ -r "$children" ] || kill -0 "$pid"; then pids="$pids $pid"; fi
    done
}

# Waits until standard input closes, which it does however muster ends, and then kills them all.
# They first get $1 seconds to end by themselves. A line on standard input calls the watchdog off.
watchdog() {
    trap '' HUP TERM
    read -r _ && exit
    if [ "$1" -gt 0 ]; then
        kill -TERM 0
        sleep "$1"
    fi
    watcher=$(exec /bin/sh -c 'echo "$PPID"')
    rounds=0
    while list_processes && [ -n "$pids" ] && [ $((rounds += 1)) -lt 100000 ]; do
        # shellcheck disable=SC2086 # It is a list.
        kill -9 $pids
    done
    kill -9 0
}
