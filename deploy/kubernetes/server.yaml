apiVersion: v1
kind: Service
metadata:
  name: zonat
spec:
  selector: {app: zonat}
  ports:
    - {name: grpc, port: 50051}
    - {name: dashboard, port: 8080}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: zonat
spec:
  serviceName: zonat
  replicas: 1  # one database has one server
  selector:
    matchLabels: {app: zonat}
  template:
    metadata:
      labels: {app: zonat}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: zonat
          image: zonat
          args:
            - zonat
            - serve
            - --db=/data/zonat.db
            - --listen=0.0.0.0:50051
            - --dashboard=0.0.0.0:8080
            - --token-file=/run/secrets/zonat/token
            - --tls-cert=/run/secrets/zonat/cert.pem
            - --tls-key=/run/secrets/zonat/key.pem
          env:
            - {name: HOME, value: /tmp}  # for caches
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: dashboard, containerPort: 8080}
          readinessProbe:  # Kubernetes' gRPC probe can send no token and speaks no TLS
            exec:
              command:
                - zonat
                - list
                - --server=127.0.0.1:50051
                - --wait=2
                - --token-file=/run/secrets/zonat/token
                - --tls-ca=/run/secrets/zonat/cert.pem
            periodSeconds: 15
            timeoutSeconds: 10
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: secrets, mountPath: /run/secrets/zonat, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: secrets
          secret: {secretName: zonat, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
