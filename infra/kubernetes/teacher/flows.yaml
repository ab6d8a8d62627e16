apiVersion: apps/v1
kind: Deployment
metadata: {name: flows}
spec:
  template:
    spec:
      containers:
        - name: flows
          env:
            - {name: WILDNAV_TEACHER, value: "http://teacher:8000/v1"}
            - {name: WILDNAV_TEACHER_KEY, valueFrom: {secretKeyRef: {name: passwords, key: TEACHER_KEY}}}
