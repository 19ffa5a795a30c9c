# One broker with logins, for clients in its namespace. Before you apply it, name your own build of
# packaging/Dockerfile as the image, and make the first user from a file that holds NAME:PASSWORD:
#
#     kubectl create secret generic varve --from-file=bootstrap-user=FILE
#
# Nothing is encrypted until you add a certificate: see docs/security.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: varve
data:
  varved.conf: |
    # Below the volume's top, which belongs to root.
    log.dirs = /var/lib/varve/data
    listeners = SASL_PLAINTEXT://:9092
    # From other namespaces, clients need varve.NAMESPACE.svc here.
    advertised.listeners = SASL_PLAINTEXT://varve:9092
    admin.listener = :9644
    sasl.enabled.mechanisms = SCRAM-SHA-256,SCRAM-SHA-512
    authorizer.enable = true
    log.format = json
---
apiVersion: v1
kind: Service
metadata:
  name: varve
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: varve
  ports:
    - {name: kafka, port: 9092}
    - {name: admin, port: 9644}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: varve
spec:
  serviceName: varve
  replicas: 1 # A second would be a separate broker, with other data, behind the same name.
  selector:
    matchLabels:
      app.kubernetes.io/name: varve
  template:
    metadata:
      labels:
        app.kubernetes.io/name: varve
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # Variables such as VARVE_PORT would look like settings.
      terminationGracePeriodSeconds: 75 # The broker ends by itself after 60.
      securityContext:
        runAsNonRoot: true
        runAsUser: 9092
        runAsGroup: 9092
        fsGroup: 9092
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: varved
          image: varve:local
          env:
            - name: VARVE_BOOTSTRAP_USER
              valueFrom:
                secretKeyRef: {name: varve, key: bootstrap-user}
          ports:
            - {name: kafka, containerPort: 9092}
            - {name: admin, containerPort: 9644}
          # There is no liveness probe. The broker exits when it cannot go on, and a probe could
          # cut a long recovery short.
          readinessProbe:
            httpGet: {path: /ready, port: admin}
            periodSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/varve}
            - {name: config, mountPath: /etc/varve, readOnly: true}
      volumes:
        - name: config
          configMap: {name: varve}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
