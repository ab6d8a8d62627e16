# A build's tasks and actors make Ray's autoscaler add workers, up to each maxReplicas. Between builds there are none.
# The dashboard names each task after its stage: kubectl -n wildnav port-forward service/ray-head-svc 8265
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: ray}
spec:
  # KubeRay goes by this to choose its probes. Keep it at the image's version.
  rayVersion: 2.61.0
  # KubeRay puts a new token in a Secret of the cluster's name.
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    # A new pod has to load its models again, so it outlasts a pause within a build.
    idleTimeoutSeconds: 300
  headGroupSpec:
    rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
    template:
      metadata: {labels: {ray-node: "true"}}
      spec:
        # The autoscaler runs in this pod, with the service account that KubeRay makes for it.
        automountServiceAccountToken: true
        containers:
          - name: ray
            image: wildnav-factory
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {cpu: "2", memory: 8Gi}
  workerGroupSpecs:
    - groupName: cpu
      minReplicas: 0
      maxReplicas: 20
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
    # For the models that settings.yaml names. Each GPU has one actor, which also takes half of its pod's CPUs, and at
    # most 8, to decode ahead of it. The other half run CPU stages.
    - groupName: gpu
      minReplicas: 0
      maxReplicas: 8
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
                requests: {cpu: "16", memory: 48Gi}
                limits: {cpu: "16", memory: 48Gi, nvidia.com/gpu: "1"}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: ray}
spec:
  podSelector: {matchLabels: {ray-node: "true"}}
  ingress:
    - from: [{podSelector: {matchLabels: {ray-node: "true"}}}]
