apiVersion: v1
kind: Namespace
metadata: {name: wildnav}
---
# No pod can be reached, except as the policy beside it allows.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed}
spec:
  podSelector: {}
  policyTypes: [Ingress]
