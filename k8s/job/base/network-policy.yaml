# Nothing needs to reach the pod: any workers talk over its loopback.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dist-rte-job
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: dist-rte
      app.kubernetes.io/instance: job
  policyTypes: [Ingress]
