# Training on a node of V100s. It waits until there is a dataset and you say:
#   kubectl -n wildnav patch job train --patch '{"spec": {"suspend": false}}'
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  suspend: true
  backoffLimit: 3
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      nodeSelector: {wildnav/pool: training}
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      securityContext: {fsGroup: 1000}
      containers:
        - name: train
          image: wildnav-training
          args: [train, $(DATASET), --recipe=wildnav-inst, --out=runs/inst, --cache=cache, --gpus=8, --resume]
          envFrom:
            - configMapRef: {name: locations}
            - secretRef: {name: store, optional: true}
          env: [{name: HF_HOME, value: /work/models}]
          volumeMounts:
            - {name: runs, mountPath: /work}
            - {name: shared-memory, mountPath: /dev/shm}
          resources:
            requests: {cpu: "32", memory: 200Gi}
            limits: {nvidia.com/gpu: "8"}
      volumes:
        - {name: runs, persistentVolumeClaim: {claimName: runs}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: runs}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 200Gi}}
