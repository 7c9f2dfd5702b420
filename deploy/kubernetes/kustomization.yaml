# See docs/deploy.md. Needs the KubeRay operator, 1.5.1 or later, and the secret `zonat`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [server.yaml, study.yaml]
images:
  - name: zonat
    newName: registry.example/zonat  # where you pushed the image
    newTag: "0.1.1"
