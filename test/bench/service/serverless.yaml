service: bench
provider:
  namespace: ${env:NAMESPACE}
functions:
  watch:
    handler: watch.ts
    events:
      - kubernetes: { apiVersion: v1, kind: ConfigMap, namespace: '${env:NAMESPACE}', on: [existing, created, updated] }
