#!/bin/sh
# Runs $MUSTER_COMMAND, behind any arguments that confine it, and outlives it. The watchdog's functions come first.
# Standard input is a socket to muster. The exit status, the watchdog's id and those of the processes
# that the command left go out on it. When it closes, they are all killed.
# Standard error is not for writing: it becomes the standard input of the command.
command=$MUSTER_COMMAND
unset MUSTER_COMMAND
exec 3<&0 4<&2 </dev/null 2>/dev/null
trap : HUP INT TERM PIPE

watchdog 0 <&3 >/dev/null &
watcher=$!

"$@" bash -c "$command" <&4 2>&1 3<&- 4<&-
status=$?
exec >/dev/null
list_processes
echo "$status $watcher${pids:-}" >&3
[ -n "$pids" ] || kill -9 0
while kill -0 "$watcher"; do wait; done
