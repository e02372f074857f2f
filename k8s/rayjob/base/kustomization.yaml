resources: [rayjob.yaml, network-policy.yaml]
