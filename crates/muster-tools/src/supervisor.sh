#!/bin/sh
# Runs $MUSTER_COMMAND and outlives it, as the subreaper of all that it starts.
# Standard input is a socket to muster: the exit status and the watcher's id go out on it.
# When it closes, which it does however muster ends, every descendant is killed.
# Standard error is not for writing: it becomes the standard input of the command.
command=$MUSTER_COMMAND
unset MUSTER_COMMAND
children=/proc/$$/task/$$/children
exec 3<&0 4<&2 </dev/null 2>/dev/null
trap : HUP INT TERM PIPE

{
    trap '' HUP TERM
    read -r _ <&3
    read -r watcher _ </proc/self/stat
    # Orphans become our children, so this reaches daemons that left the process group too.
    rounds=0
    while [ $((rounds += 1)) -lt 100000 ]; do
        left=
        pids=
        read -r pids <"$children"
        for pid in $pids; do
            [ "$pid" = "$watcher" ] || { left=1 && kill -9 "$pid"; }
        done
        [ -n "$left" ] || break
    done
    kill -9 0
} >/dev/null &
watcher=$!

bash -c "$command" <&4 2>&1 3<&- 4<&-
echo "$? $watcher" >&3
exec >/dev/null
read -r pids <"$children"
[ "$pids" != "$watcher" ] || kill -9 0
while kill -0 "$watcher"; do wait; done
