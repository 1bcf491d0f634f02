apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, scaled-object.yaml]
patches:
  - target: { kind: Deployment, name: streamnb }
    patch: |
      - op: remove
        path: /spec/replicas
