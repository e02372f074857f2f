#!/usr/bin/env bash
# Run a one-node Ray cluster that listens on loopback only, asks for a token and calls nowhere.
# This process becomes the cluster: stop it with Ctrl-C, or with `kill PID` to let jobs checkpoint first.
set -euo pipefail
launch=$(cd "$(dirname "$0")" && pwd)
usage="usage: $0 [--cpus N] [--port 6379] [--dashboard-port 8265] [-- OPTION_OF_RAY_START...]"

cpus=$(getconf _NPROCESSORS_ONLN) port=6379 dashboard_port=8265
while [ $# -gt 0 ]; do
  case $1 in
    --cpus) cpus=${2:?$usage} ;;
    --port) port=${2:?$usage} ;;
    --dashboard-port) dashboard_port=${2:?$usage} ;;
    --) shift && break ;;
    -h | --help) echo "$usage" && exit ;;
    *) echo "$usage" >&2 && exit 2 ;;
  esac
  shift 2
done

# A job's `python` is the first on the cluster's PATH. An active environment wins over the checkout's.
export PATH=${VIRTUAL_ENV:-$launch/../.venv}/bin:$PATH

# The token is kept in ~/.ray/auth_token, where `ray job` looks for it.
export RAY_AUTH_MODE=token
RAY_AUTH_TOKEN=$(ray get-auth-token --generate)
export RAY_AUTH_TOKEN

# Without these, Ray swaps 127.0.0.1 for a routable address, and gloo picks one by the host's name.
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
GLOO_SOCKET_IFNAME=$([ "$(uname)" = Darwin ] && echo lo0 || echo lo)
export GLOO_SOCKET_IFNAME

export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled://
export RAY_START_HOOK=ray_start_hook.adjust PYTHONPATH=$launch${PYTHONPATH:+:$PYTHONPATH}

# Time for a checkpoint after `ray job stop`, and after SIGTERM to this process.
export RAY_JOB_STOP_WAIT_TIME_S=${RAY_JOB_STOP_WAIT_TIME_S:-120}
export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=${RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S:-120}

echo "Starting Ray as process $$. Submit jobs to http://127.0.0.1:$dashboard_port" >&2
# Port 0 is any free one, so that clusters can run side by side.
exec ray start --head --block --num-cpus="$cpus" \
  --node-ip-address=127.0.0.1 --port="$port" --dashboard-host=127.0.0.1 --dashboard-port="$dashboard_port" \
  --dashboard-agent-listen-port=0 --min-worker-port=0 --max-worker-port=0 "$@"
