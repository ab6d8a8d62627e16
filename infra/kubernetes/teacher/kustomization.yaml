# Starts vLLM, tells the flows of it, and lets it screen footage, which completes the paper's profile.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [teacher.yaml]

configMapGenerator:
  - {name: settings, behavior: replace, files: [settings.yaml]}

patches:
  - path: flows.yaml
