# Remediations for the alerts of kube-prometheus. Copy this file, name your namespaces, and keep the entries you want.
service: remediation

functions:
  crash-looping-pod:
    uses: remediate
    with:
      action: delete-pod
      namespaces: &namespaces [default]
    events:
      - alert: { name: KubePodCrashLooping }
      - alert: { name: KubePodNotReady }
    limit: { keys: 3, runsPerKey: 2, per: 1h }

  missing-replicas:
    uses: remediate
    with: { action: restart, namespaces: *namespaces }
    events:
      # Not KubeDeploymentReplicasMismatch: a stuck rollout raises that too, and a restart would hide its revision.
      - alert: { name: KubeStatefulSetReplicasMismatch }
      - alert: { name: KubeDaemonSetRolloutStuck }
    limit: { keys: 2, runsPerKey: 1, per: 6h }

  stuck-rollout:
    uses: remediate
    with: { action: rollback, namespaces: *namespaces }
    events:
      - alert: { name: KubeDeploymentRolloutStuck }
    limit: { keys: 2, runsPerKey: 1, per: 1h }

  autoscaler-at-its-maximum:
    uses: remediate
    with: { action: scale, namespaces: *namespaces, by: 2, max: 20 }
    events:
      - alert: { name: KubeHpaMaxedOut, cooldown: 1h }
    limit: { keys: 3, runsPerKey: 3, per: 6h }

  failed-job:
    uses: remediate
    with: { action: delete-job, namespaces: *namespaces }
    events:
      - alert: { name: KubeJobFailed }
    limit: { keys: 10, per: 1h }

  full-volume:
    uses: remediate
    with: { action: grow-claim, namespaces: *namespaces, by: 20%, max: 100Gi }
    events:
      - alert: { name: KubePersistentVolumeFillingUp, cooldown: 6h }
    limit: { keys: 3, runsPerKey: 2, per: 1d }

  node-under-pressure:
    uses: remediate
    with: { action: cordon, nodeSelector: {} }
    events:
      - alert: { name: KubeNodePressure }
    limit: { keys: 1, per: 6h }

  dead-node:
    uses: remediate
    with: { action: drain, nodeSelector: {}, namespaces: *namespaces }
    events:
      - alert: { name: KubeNodeNotReady }
    approval: required
    limit: { keys: 1, per: 6h }
