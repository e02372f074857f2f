# gloo has no authentication and picks its ports freely, so only the job's own pods may connect.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dist-rte-rayjob
spec:
  podSelector: &own-pods
    matchLabels:
      app.kubernetes.io/name: dist-rte
      app.kubernetes.io/instance: rayjob
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: *own-pods
    # The operator asks the dashboard, with the token, how the job is doing.
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels:
              app.kubernetes.io/component: kuberay-operator
      ports:
        - port: 8265
