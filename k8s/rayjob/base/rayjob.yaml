# Training on a Ray cluster that KubeRay makes for the job. An overlay adds the entrypoint and sizes the workers.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: dist-rte-ray
spec:
  # A retry runs the same entrypoint with the same --out on a new cluster, so it resumes from the last
  # checkpoint. A RayJob cannot tell exit statuses apart: bad input is retried too.
  backoffLimit: 3
  # The cluster goes a minute after the job ends. The log stays with the submitter's pod.
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60

  submitterPodTemplate:
    metadata: &pod-metadata
      labels:
        app.kubernetes.io/name: dist-rte
        app.kubernetes.io/instance: rayjob
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: &pod-security
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: submitter
          image: dist-rte
          resources:
            limits: {cpu: 500m, memory: 1Gi}
          securityContext: &container-security
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: scratch, mountPath: /tmp}
      # KubeRay adds /dev/shm to the head and the workers, as large as their memory limit.
      volumes: &volumes
        - name: scratch
          emptyDir: {}

  rayClusterSpec:
    rayVersion: 2.61.0
    # KubeRay makes a token for each cluster, and gives it to all of these pods.
    authOptions:
      mode: token

    headGroupSpec:
      # The head runs the driver and no worker.
      rayStartParams: {num-cpus: "0"}
      template:
        metadata: *pod-metadata
        spec:
          # Longer than the drain, which is the time for a checkpoint.
          terminationGracePeriodSeconds: &grace-seconds 150
          automountServiceAccountToken: false
          securityContext: *pod-security
          containers:
            - name: head
              image: dist-rte
              env: &environment
                - {name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S, value: "120"}
                - {name: RAY_JOB_STOP_WAIT_TIME_S, value: "120"}
                - {name: NUMBA_CACHE_DIR, value: /tmp/kernels}
                - {name: XDG_CACHE_HOME, value: /tmp/cache}
              envFrom: &credentials
                - secretRef: {name: dist-rte-storage}
              resources:
                limits: {cpu: 2, memory: 8Gi}
              securityContext: *container-security
              volumeMounts: *mounts
          volumes: *volumes

    workerGroupSpecs:
      - groupName: workers
        template:
          metadata: *pod-metadata
          spec:
            terminationGracePeriodSeconds: *grace-seconds
            automountServiceAccountToken: false
            securityContext: *pod-security
            containers:
              - name: worker
                image: dist-rte
                env: *environment
                envFrom: *credentials
                securityContext: *container-security
                volumeMounts: *mounts
            volumes: *volumes
