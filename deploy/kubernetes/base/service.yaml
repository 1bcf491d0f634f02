# For Prometheus to find each replica, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: streamnb
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "9464"
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
    - { name: metrics, port: 9464, targetPort: metrics }
