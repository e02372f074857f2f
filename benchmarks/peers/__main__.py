"""Install the peers: `python -m benchmarks.peers`."""

import cyclopts

from benchmarks.peers.environments import DGLKE, GENSIM, PBG, PYKEEN


def main() -> None:
    """Install each peer under `$PEERS`, or else in the user's cache folder."""
    for peer in (DGLKE, PBG, PYKEEN, GENSIM):
        peer.install()
        print(f"{peer.name} is in {peer.folder}")


if __name__ == "__main__":
    cyclopts.run(main)
