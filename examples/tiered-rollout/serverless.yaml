service: shops

functions:
  deploy:
    handler: handler.ts
    events:
      - kubernetes: { apiVersion: example.com/v1, kind: Shop }
      - kubernetes: { apiVersion: apps/v1, kind: Deployment, labelSelector: example.com/shop }
    permissions:
      - { apiGroups: [example.com], resources: [shops], verbs: [get] }
      - { apiGroups: [example.com], resources: [shops/status], verbs: [patch] }
      - { apiGroups: [apps], resources: [deployments], verbs: [get, create, patch] }
