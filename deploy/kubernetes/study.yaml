# One study on a Ray cluster of its own, which ends with it. The results stay on the server.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: study
spec:
  entrypoint: >-
    zonat run /examples/clinic/study.toml --ray auto --wait 600 --server zonat:50051
    --token-file /run/secrets/zonat/token --tls-ca /run/secrets/zonat/cert.pem
  shutdownAfterJobFinishes: true
  backoffLimit: 3  # a new cluster resumes the study
  # The pod that submits the job inherits nothing from the head's, so repeat here any imagePullSecrets or mounts that
  # the image needs. KubeRay gives it Ray's token. It has no use for zonat's, as the entrypoint runs on the head.
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: submitter
          image: zonat
          resources:
            requests: {cpu: 500m, memory: 200Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
  rayClusterSpec:
    rayVersion: "2.61.0"  # that of the image
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        metadata:
          labels: {app: zonat-ray}
        spec:
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            fsGroup: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: head
              image: zonat
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: secrets, mountPath: /run/secrets/zonat, readOnly: true}
          volumes:
            - name: secrets
              secret:
                secretName: zonat
                defaultMode: 0440
                items: [{key: token, path: token}, {key: cert.pem, path: cert.pem}]
    workerGroupSpecs:
      - groupName: workers
        replicas: 4
        minReplicas: 1
        maxReplicas: 100
        rayStartParams: {}
        template:
          metadata:
            labels: {app: zonat-ray}
          spec:
            automountServiceAccountToken: false
            securityContext:
              runAsNonRoot: true
              seccompProfile: {type: RuntimeDefault}
            containers:
              - name: worker
                image: zonat
                resources:
                  limits: {cpu: "4", memory: 4Gi}
                securityContext:
                  allowPrivilegeEscalation: false
                  capabilities: {drop: [ALL]}
---
# Ray's traffic is not encrypted. Other pods reach only the job API, which KubeRay uses and Ray's token guards.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: zonat-ray
spec:
  podSelector:
    matchLabels: {app: zonat-ray}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: zonat-ray}
    - ports:
        - port: 8265
