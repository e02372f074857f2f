# Training in one pod, with no operator. An overlay adds the command and the resources.
apiVersion: batch/v1
kind: Job
metadata:
  name: dist-rte
spec:
  # A retry runs the same command with the same --out, so it resumes from the last checkpoint.
  backoffLimit: 5
  podFailurePolicy:
    rules:
      # An eviction or a preemption is no fault of the job's, and uses up no retry.
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      # Bad input or settings would fail again.
      - action: FailJob
        onExitCodes: {containerName: trainer, operator: In, values: [2]}
  # The next pod waits until the last has written its checkpoint and gone.
  podReplacementPolicy: Failed
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        app.kubernetes.io/name: dist-rte
        app.kubernetes.io/instance: job
    spec:
      restartPolicy: Never
      # Time for a checkpoint after SIGTERM.
      terminationGracePeriodSeconds: 150
      # As process 1, the trainer would ignore a SIGTERM that came before it set its handler.
      shareProcessNamespace: true
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: trainer
          image: dist-rte
          env:
            - {name: NUMBA_CACHE_DIR, value: /tmp/kernels}
            - {name: XDG_CACHE_HOME, value: /tmp/cache}
          envFrom:
            - secretRef: {name: dist-rte-storage}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: scratch
          emptyDir: {}
        # A container's own is 64 MB, too little for the private Ray that --workers starts.
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
