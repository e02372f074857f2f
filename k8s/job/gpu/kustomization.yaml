resources: [../base]

images:
  - {name: dist-rte, newName: dist-rte, newTag: cuda}

patches:
  - patch: |
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: dist-rte
      spec:
        template:
          spec:
            containers:
              - name: trainer
                command: [dist-rte, train]
                args:
                  - --data=s3://dist-rte/graph
                  - --out=s3://dist-rte/runs/job-gpu
                  - --threads=4
                  - --device=cuda
                resources:
                  limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}
