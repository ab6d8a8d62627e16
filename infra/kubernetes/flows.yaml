# The flows, on a Ray node of their own that takes no work.
apiVersion: apps/v1
kind: Deployment
metadata: {name: flows}
spec:
  # Side by side, the old pod would pause the schedule that the new one has just started.
  strategy: {type: Recreate}
  selector: {matchLabels: {app: flows}}
  template:
    metadata: {labels: {app: flows, ray-node: "true"}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      containers:
        - name: flows
          image: wildnav-factory
          command:
            - ray-and-flows
            - --address=ray-head-svc:6379
            - --num-cpus=0
            - --num-gpus=0
            - --
            - --ray=ray-head-svc:6379
            - --inbox=$(INBOX)
            - --dataset=$(DATASET)
            - --config=/etc/wildnav/settings.yaml
          envFrom:
            - configMapRef: {name: locations}
            - secretRef: {name: store, optional: true}
          env:
            - {name: PREFECT_API_URL, value: "http://prefect:4200/api"}
            - {name: PREFECT_API_AUTH_STRING, valueFrom: {secretKeyRef: {name: passwords, key: PREFECT_LOGIN}}}
            - {name: RAY_AUTH_TOKEN, valueFrom: {secretKeyRef: {name: ray, key: auth_token}}}
          volumeMounts:
            - {name: settings, mountPath: /etc/wildnav}
            - {name: shared-memory, mountPath: /dev/shm}
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi}
      volumes:
        - {name: settings, configMap: {name: settings}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
