apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamnb
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: streamnb }
