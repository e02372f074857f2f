# The runtime environment of submit.sh. The job brings the code; the cluster must have the dependencies.
# Put no credentials here: whoever can list the cluster's jobs can read it.

# Ray also leaves out what .gitignore names: .venv, .tools and runs.
excludes: [/benchmarks/, /docs/, /harness/, /k8s/, /tests/]

env_vars:
  # Time for a checkpoint after `ray job stop`. Ray's default is 3 seconds.
  RAY_JOB_STOP_WAIT_TIME_S: "120"
