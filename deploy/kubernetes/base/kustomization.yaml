apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]
labels:
  - pairs: { app.kubernetes.io/name: streamnb }
    includeSelectors: true
images:
  - { name: streamnb, newName: registry.example.com/streamnb, newTag: 0.1.0 }
# Its name holds a hash of the file, so changed settings restart the workers.
configMapGenerator:
  - { name: streamnb, files: [streamnb.toml] }
