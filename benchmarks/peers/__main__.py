"""Install the peers: `python -m benchmarks.peers`."""

from benchmarks.peers.environments import DGLKE, PBG, PYKEEN

for peer in (DGLKE, PBG, PYKEEN):
    peer.install()
    print(f"{peer.name} is in {peer.folder}")
