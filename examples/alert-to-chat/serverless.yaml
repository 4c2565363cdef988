service: alert-to-chat

functions:
  crash-looping-pod:
    uses: remediate
    with: { action: delete-pod, namespaces: [shop] }
    events:
      - alert: { name: KubePodCrashLooping }
    limit: { keys: 3, per: 1h }

  chat:
    handler: handler.ts
    secrets:
      webhook: { env: CHAT_WEBHOOK_URL } # in a cluster: { secretKeyRef: { name: chat, key: url } }
    events:
      - cloudevent: { type: dev.onkube.remediation.completed } # add  if: outcome != "skipped"  for less talk
    concurrency: 1
