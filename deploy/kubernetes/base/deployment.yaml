apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamnb
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    spec:
      # Time to finish the last answers and publish a snapshot.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: streamnb
          args: [run, --config, /etc/streamnb/streamnb.toml]
          envFrom:
            # For STREAMNB_KAFKA__CLIENT__SASL_PLAIN_PASSWORD and the like.
            - secretRef: { name: streamnb, optional: true }
          ports:
            - { name: metrics, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/streamnb, readOnly: true }
            - { name: state, mountPath: /var/lib/streamnb }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: settings, configMap: { name: streamnb } }
        # A new pod starts from the snapshots topic, so no volume has to outlive a pod.
        - { name: state, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
