#!/usr/bin/env bash
# Run `ray start` with these options in the background, after stopping the node that this script last started.
# `ray up` needs that to work a second time, and `ray stop` would kill every other Ray on the machine too.
set -euo pipefail
state=$HOME/.ray/dist-rte-node
mkdir -p "$state"

# After a reboot the id may belong to another program.
is_running() { ps -ww -o args= -p "$1" | grep -q -- 'start --block --log-style=record'; }

if [ -s "$state/pid" ] && is_running "$(cat "$state/pid")"; then
  old=$(cat "$state/pid")
  echo "Stopping the Ray node $old. Its jobs checkpoint first." >&2
  kill "$old"
  while is_running "$old"; do sleep 0.2; done
fi

ulimit -n "$(ulimit -Hn)"
# A session of its own outlives the SSH connection.
: >"$state/log"
PYTHONUNBUFFERED=1 setsid ray start --block --log-style=record "$@" >>"$state/log" 2>&1 </dev/null &
node=$!
echo "$node" >"$state/pid"
until grep -q 'Ray runtime started' "$state/log"; do
  kill -0 "$node" 2>/dev/null || { cat "$state/log" >&2 && exit 1; }
  sleep 0.2
done
echo "Started Ray as process $node. Its log is $state/log" >&2
