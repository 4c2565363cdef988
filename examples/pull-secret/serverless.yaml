service: pull-secret

stages:
  default:
    params: { namespace: default, name: registry-login }

functions:
  copy:
    handler: handler.ts
    with: { namespace: '${param:namespace}', name: '${param:name}' }
    events:
      - kubernetes: { apiVersion: v1, kind: Namespace, on: [existing, created] }
      # The source and its copies share a name, so one watch sees them all.
      - kubernetes: { apiVersion: v1, kind: Secret, fieldSelector: 'metadata.name=${param:name}' }
    permissions:
      - { apiGroups: [''], resources: [namespaces], verbs: [get, list] }
      - { apiGroups: [''], resources: [secrets], resourceNames: ['${param:name}'], verbs: [get, patch, delete] }
      - { apiGroups: [''], resources: [secrets], verbs: [create] }
