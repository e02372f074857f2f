resources: [../base]

images:
  - {name: dist-rte, newName: dist-rte, newTag: cpu}

# One worker a pod: keep --workers equal to the replicas, and --threads to the CPU limit.
patches:
  - target: {kind: RayJob}
    patch: |
      - op: add
        path: /spec/entrypoint
        value: >-
          python -m dist_rte.train
          --data=s3://dist-rte/graph
          --out=s3://dist-rte/runs/rayjob-cpu
          --workers=2 --min-workers=1 --threads=2
      - op: add
        path: /spec/rayClusterSpec/workerGroupSpecs/0/replicas
        value: 2
      - op: add
        path: /spec/rayClusterSpec/workerGroupSpecs/0/template/spec/containers/0/resources
        value:
          limits: {cpu: 2, memory: 8Gi}
