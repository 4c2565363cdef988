service: ingress-hosts

functions:
  register:
    handler: handler.ts
    with: { registry: '${env:REGISTRY_URL}' }
    events:
      - kubernetes:
          apiVersion: networking.k8s.io/v1
          kind: Ingress
          changed: [spec.rules]
          finalizer: true # an Ingress stays until the registry has let go of its hosts
          resync: 1h # makes up for a registration that ran out of attempts
    permissions:
      - { apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get] }
    retry: { attempts: 20, backoff: 1s, maxBackoff: 1m }
