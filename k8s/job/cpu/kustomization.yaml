resources: [../base]

images:
  - {name: dist-rte, newName: dist-rte, newTag: cpu}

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
                  - --out=s3://dist-rte/runs/job-cpu
                  - --threads=4
                resources:
                  limits: {cpu: 4, memory: 8Gi}
