# The built-in functions. Each brings its own events and permissions, and idles while its kinds are not installed.
service: onkube

functions:
  mon-failover: { uses: mon-failover }
  pvc-cleanup: { uses: pvc-cleanup }

  druid: { uses: druid-deploy }

  config-update: { uses: config-update }
  rolling-restart: { uses: rolling-restart }

  provider-install: { uses: provider-install }
  topology-patches: { uses: topology-patches }
