# vLLM has no kernels for V100s, and this model needs a card of 80 GB, so it has a node pool of its own.
apiVersion: apps/v1
kind: Deployment
metadata: {name: teacher}
spec:
  replicas: 1
  # There may be no spare GPU for a second pod.
  strategy: {type: Recreate}
  selector: {matchLabels: {app: teacher}}
  template:
    metadata: {labels: {app: teacher}}
    spec:
      automountServiceAccountToken: false
      nodeSelector: {wildnav/pool: teacher}
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.36.0
          args:
            - Qwen/Qwen3.6-27B
            - --reasoning-parser=qwen3
            - '--limit-mm-per-prompt={"image":10}'
            - --max-model-len=8192
            - --max-num-seqs=64
          env:
            - {name: VLLM_API_KEY, valueFrom: {secretKeyRef: {name: passwords, key: TEACHER_KEY}}}
            - {name: VLLM_NO_USAGE_STATS, value: "1"}
            - {name: HF_HUB_DISABLE_TELEMETRY, value: "1"}
            - {name: DO_NOT_TRACK, value: "1"}
          volumeMounts:
            - {name: weights, mountPath: /root/.cache}
            - {name: shared-memory, mountPath: /dev/shm}
          readinessProbe: {httpGet: {path: /health, port: 8000}}
          resources:
            requests: {cpu: "8", memory: 64Gi}
            limits: {nvidia.com/gpu: "1"}
      volumes:
        - {name: weights, persistentVolumeClaim: {claimName: teacher}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
---
# Or every restart would download 54 GB.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: teacher}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 100Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: teacher}
spec:
  selector: {app: teacher}
  ports: [{port: 8000}]
---
# vLLM's key guards only some of its routes.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: teacher}
spec:
  podSelector: {matchLabels: {app: teacher}}
  ingress:
    - from: [{podSelector: {matchLabels: {app: flows}}}]
      ports: [{port: 8000}]
