apiVersion: apps/v1
kind: StatefulSet
metadata: {name: prefect}
spec:
  serviceName: prefect
  selector: {matchLabels: {app: prefect}}
  template:
    metadata: {labels: {app: prefect}}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would set PREFECT_PORT and the like.
      enableServiceLinks: false
      securityContext: {fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
      # A sidecar: it starts before the server and stops after it.
      initContainers:
        - name: postgres
          image: postgres:17
          restartPolicy: Always
          args: [-c, listen_addresses=127.0.0.1]
          env:
            - {name: POSTGRES_USER, value: prefect}
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: POSTGRES_PASSWORD}}}
            - {name: PGDATA, value: /history/postgres}
          volumeMounts: [{name: history, mountPath: /history}]
          startupProbe:
            exec: {command: [pg_isready, --host=127.0.0.1, --username=prefect]}
            failureThreshold: 30
          resources: {requests: {cpu: 500m, memory: 1Gi}}
      containers:
        - name: prefect
          image: wildnav-factory
          command: [prefect, server, start, --host=0.0.0.0]
          env:
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: POSTGRES_PASSWORD}}}
            - name: PREFECT_SERVER_DATABASE_CONNECTION_URL
              value: postgresql+asyncpg://prefect:$(POSTGRES_PASSWORD)@127.0.0.1/prefect
            - {name: PREFECT_SERVER_API_AUTH_STRING, valueFrom: {secretKeyRef: {name: passwords, key: PREFECT_LOGIN}}}
            - {name: PREFECT_SERVER_UI_API_URL, value: /api}
            - name: PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE
              value: prefect.server.concurrency.lease_storage.filesystem
            - {name: PREFECT_HOME, value: /history/prefect}
          volumeMounts: [{name: history, mountPath: /history}]
          readinessProbe: {httpGet: {path: /api/health, port: 4200}}
          resources: {requests: {cpu: "1", memory: 1Gi}}
  volumeClaimTemplates:
    - metadata: {name: history}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: prefect}
spec:
  selector: {app: prefect}
  ports: [{port: 4200}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: prefect}
spec:
  podSelector: {matchLabels: {app: prefect}}
  ingress:
    - from: [{podSelector: {matchLabels: {app: flows}}}]
      ports: [{port: 4200}]
