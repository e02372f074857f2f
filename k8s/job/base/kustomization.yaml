resources: [job.yaml, network-policy.yaml]
