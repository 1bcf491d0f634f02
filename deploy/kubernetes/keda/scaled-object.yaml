apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: streamnb
spec:
  scaleTargetRef: { name: streamnb }
  # Never 0: with no worker nothing reads the labels, and retention may take them unlearned.
  minReplicaCount: 1
  maxReplicaCount: 6
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka.default.svc:9092 # As KEDA's own namespace must name it.
        consumerGroup: streamnb
        topic: unlabeled-samples
        lagThreshold: "50000"
        offsetResetPolicy: earliest
