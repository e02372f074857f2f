# Sourced by every shell on the machines of cluster.yaml.
export PATH=$HOME/dist-rte-venv/bin:$PATH
export RAY_AUTH_MODE=token
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled://
# Time for a checkpoint after `ray job stop`, and when `ray up` restarts a node.
export RAY_JOB_STOP_WAIT_TIME_S=120 RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=120
