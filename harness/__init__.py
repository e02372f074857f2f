"""Real servers, clusters and processes that stay within this machine, for tests and benchmarks alike."""

import sys

# The command line of this Python's dist_rte, whichever `dist-rte` is on PATH.
DIST_RTE = (sys.executable, "-c", "from dist_rte.cli import main; main()")
