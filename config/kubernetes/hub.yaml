# The hub, with the fleet's NATS server beside it. It alone may write to the API.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: oopswatch-hub
  namespace: oopswatch
spec:
  serviceName: oopswatch-hub
  selector:
    matchLabels: {app: oopswatch-hub}
  template:
    metadata:
      labels: {app: oopswatch-hub}
    spec:
      serviceAccountName: oopswatch-hub
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 9797
        runAsGroup: 9797
        fsGroup: 9797
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: oopswatch
          image: oopswatch
          args: [watch, --config, /etc/oopswatch/hub.toml, --listen, "127.0.0.1:9797"]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext: &confined
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /etc/oopswatch, readOnly: true}
            - {name: data, mountPath: /var/lib/oopswatch, subPath: oopswatch}
            - {name: tmp, mountPath: /tmp}
        - name: nats
          image: nats:2.10
          args: [--jetstream, --store_dir, /data]
          ports: [{name: nats, containerPort: 4222}]
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext: *confined
          volumeMounts:
            - {name: data, mountPath: /data, subPath: nats}
      volumes:
        - {name: config, configMap: {name: oopswatch}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: oopswatch-hub
  namespace: oopswatch
spec:
  selector: {app: oopswatch-hub}
  ports: [{name: nats, port: 4222}]
---
# The hub believes whoever may publish.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: oopswatch-hub
  namespace: oopswatch
spec:
  podSelector:
    matchLabels: {app: oopswatch-hub}
  ingress:
    - from: [{podSelector: {matchLabels: {app: oopswatch-edge}}}]
      ports: [{port: 4222}]
