# The hub may set conditions on nodes, and add Events where those of nodes are kept.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: oopswatch-hub
  namespace: oopswatch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oopswatch
rules: [{apiGroups: [""], resources: [nodes/status], verbs: [get, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oopswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oopswatch}
subjects: [{kind: ServiceAccount, name: oopswatch-hub, namespace: oopswatch}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: oopswatch
  namespace: default
rules: [{apiGroups: [""], resources: [events], verbs: [create]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: oopswatch
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oopswatch}
subjects: [{kind: ServiceAccount, name: oopswatch-hub, namespace: oopswatch}]
