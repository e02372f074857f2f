# A Ray cluster on machines that you reach by SSH, each with Python 3.11 or newer and rsync.
# Fill in `provider` and `auth`, and then, from the checkout:
#   ray get-auth-token --generate >/dev/null && ray up launch/cluster.yaml
# Run it again to update the machines and restart Ray on them.
# Ray's traffic and gloo's are not encrypted, so keep the machines on a private network.
cluster_name: dist-rte

provider:
  type: local
  head_ip: head.example.com
  worker_ips: [worker-1.example.com, worker-2.example.com]

auth:
  ssh_user: trainer
  ssh_private_key: ~/.ssh/dist-rte

file_mounts:
  ~/dist-rte: .
  ~/.ray/auth_token: ~/.ray/auth_token
rsync_exclude: ["**/.git"]
rsync_filter: [.gitignore]

setup_commands:
  - python3 -m venv ~/dist-rte-venv
  - cd ~/dist-rte && ~/dist-rte-venv/bin/pip install --constraint constraints.txt '.[s3]'
  # Ray runs each command in a new shell, which reads .bashrc.
  - grep -q cluster-environment.sh ~/.bashrc || echo '. ~/dist-rte/launch/cluster-environment.sh' >>~/.bashrc

# The dashboard stays on the head's loopback: `ray dashboard launch/cluster.yaml` forwards it over SSH.
head_start_ray_commands:
  - ~/dist-rte/launch/restart-node.sh --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ~/dist-rte/launch/restart-node.sh --address=$RAY_HEAD_IP:6379
