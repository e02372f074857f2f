"""Install the peers: `python -m benchmarks.peers`."""

import cyclopts

from benchmarks.peers.environments import DGLKE, PBG, PYKEEN


def main() -> None:
    """Install DGL-KE, PyTorch-BigGraph and PyKEEN under `$PEERS`, or else in the user's cache folder."""
    for peer in (DGLKE, PBG, PYKEEN):
        peer.install()
        print(f"{peer.name} is in {peer.folder}")


if __name__ == "__main__":
    cyclopts.run(main)
