"""`python -m dist_rte.train` is `dist-rte train`."""

import sys

from dist_rte.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
