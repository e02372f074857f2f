#!/usr/bin/env bash
# Submit this checkout's code as a Ray job, and follow its log. The arguments are those of `dist-rte train`.
# RAY_ADDRESS names the cluster's dashboard; the default is that of local-cluster.sh.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
export PATH=${VIRTUAL_ENV:-$checkout/.venv}/bin:$PATH

exec ray job submit --address "${RAY_ADDRESS:-http://127.0.0.1:8265}" \
  --runtime-env "$checkout/launch/runtime-env.yaml" --working-dir "$checkout" \
  -- python -m dist_rte.train "$@"
