service: built-ins
provider:
  namespace: built-ins
  retention: { age: 36500d }
functions:
  config-update: { uses: config-update }
  rolling-restart: { uses: rolling-restart }
  provider-install: { uses: provider-install }
  topology-patches: { uses: topology-patches }
