# A build uses the nodes that are there, and those that join. It does not ask for more, so the sizes are fixed.
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: ray}
spec:
  # KubeRay goes by this to choose its probes. Keep it at the image's version.
  rayVersion: 2.61.0
  # KubeRay puts a new token in a Secret of the cluster's name.
  authOptions: {mode: token}
  headGroupSpec:
    rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
    template:
      metadata: {labels: {ray-node: "true"}}
      spec:
        automountServiceAccountToken: false
        containers:
          - name: ray
            image: wildnav-factory
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {cpu: "2", memory: 8Gi}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 2
      minReplicas: 1
      maxReplicas: 100
      rayStartParams: {}
      template:
        metadata: {labels: {ray-node: "true"}}
        spec:
          automountServiceAccountToken: false
          containers:
            - name: ray
              image: wildnav-factory
              envFrom: [{secretRef: {name: store, optional: true}}]
              resources:
                requests: {cpu: "16", memory: 24Gi}
                limits: {cpu: "16", memory: 24Gi}
    # For the models that settings.yaml names. Without them, set replicas and minReplicas to 0.
    - groupName: gpu
      replicas: 1
      minReplicas: 1
      maxReplicas: 100
      rayStartParams: {}
      template:
        metadata: {labels: {ray-node: "true"}}
        spec:
          automountServiceAccountToken: false
          nodeSelector: {wildnav/pool: factory}
          tolerations: [{key: nvidia.com/gpu, operator: Exists}]
          containers:
            - name: ray
              image: wildnav-factory
              envFrom: [{secretRef: {name: store, optional: true}}]
              resources:
                requests: {cpu: "8", memory: 32Gi}
                limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: ray}
spec:
  podSelector: {matchLabels: {ray-node: "true"}}
  ingress:
    - from: [{podSelector: {matchLabels: {ray-node: "true"}}}]
