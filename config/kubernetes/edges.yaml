# An edge on every node. It has no access to the API.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: oopswatch-edge
  namespace: oopswatch
spec:
  selector:
    matchLabels: {app: oopswatch-edge}
  template:
    metadata:
      labels: {app: oopswatch-edge}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      containers:
        - name: oopswatch
          image: oopswatch
          args: [watch, --config, /etc/oopswatch/edge.toml, --listen, "127.0.0.1:9797"]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsUser: 0  # The owner of the journal and of pstore, with none of root's powers.
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/oopswatch, readOnly: true}
            - {name: state, mountPath: /var/lib/oopswatch}
            - {name: tmp, mountPath: /tmp}
            - {name: machine-id, mountPath: /etc/machine-id, readOnly: true}
            - {name: logs, mountPath: /var/log, readOnly: true}
            - {name: volatile-journal, mountPath: /run/log/journal, readOnly: true}
            - {name: pstore, mountPath: /sys/fs/pstore, readOnly: true}
            - {name: saved-pstore, mountPath: /var/lib/systemd/pstore, readOnly: true}
            - {name: kdump, mountPath: /var/crash, readOnly: true}
      volumes:
        - {name: config, configMap: {name: oopswatch}}
        - {name: tmp, emptyDir: {}}
        # On the node, so that the edge knows after a reboot what it had read.
        - {name: state, hostPath: {path: /var/lib/oopswatch-edge, type: DirectoryOrCreate}}
        - {name: machine-id, hostPath: {path: /etc/machine-id, type: File}}
        # Not /var/log/journal: to create that folder would change how the node logs.
        - {name: logs, hostPath: {path: /var/log}}
        - {name: volatile-journal, hostPath: {path: /run/log/journal, type: DirectoryOrCreate}}
        - {name: pstore, hostPath: {path: /sys/fs/pstore}}
        - {name: saved-pstore, hostPath: {path: /var/lib/systemd/pstore, type: DirectoryOrCreate}}
        - {name: kdump, hostPath: {path: /var/crash, type: DirectoryOrCreate}}
