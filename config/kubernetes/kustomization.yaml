# kubectl apply -k config/kubernetes; docs/kubernetes.md describes it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, edges.yaml, hub.yaml, rbac.yaml]
configMapGenerator:
  - name: oopswatch
    namespace: oopswatch
    files: [edge.toml, hub.toml]
images:
  # Built with: docker build --build-arg PACKAGES=systemd --tag YOUR_REGISTRY/oopswatch .
  - name: oopswatch
    newName: registry.example.org/oopswatch
    newTag: latest
