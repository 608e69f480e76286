apiVersion: v1
kind: Namespace
metadata:
  name: oopswatch
  labels:
    # The edges mount folders of their nodes, which no other level allows.
    pod-security.kubernetes.io/enforce: privileged
