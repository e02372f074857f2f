"""Install the peers: `python -m benchmarks.peers`."""

from benchmarks.peers.environments import DGLKE, PBG

for peer in (DGLKE, PBG):
    peer.install()
    print(f"{peer.name} is in {peer.folder}")
