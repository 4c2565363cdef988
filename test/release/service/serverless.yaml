# Leaves something of every kind in a journal. The stage names the namespace, so that one cluster serves both journals.
# Spans of 36500d must not have ended when a later version opens the recording.
service: shop
stages:
  sqlite: { params: { namespace: sqlite } }
  jetstream: { params: { namespace: jetstream } }
provider:
  namespace: ${param:namespace}
  retention: { age: 36500d, duplicates: 36500d }

functions:
  watcher:
    handler: witness.ts
    events:
      - kubernetes: { apiVersion: v1, kind: ConfigMap, namespace: '${param:namespace}', labelSelector: role=watched }
      - kubernetes: { apiVersion: v1, kind: ConfigMap, namespace: '${param:namespace}', labelSelector: role=timed }
      - kubernetes: { apiVersion: v1, kind: Secret, namespace: '${param:namespace}' }
  keeper:
    handler: witness.ts
    events:
      - name: kept
        kubernetes:
          {
            apiVersion: v1,
            kind: ConfigMap,
            namespace: '${param:namespace}',
            labelSelector: role=kept,
            finalizer: true,
          }
  timed:
    handler: witness.ts
    events:
      - kubernetes:
          apiVersion: v1
          kind: ConfigMap
          namespace: ${param:namespace}
          labelSelector: role=timed
          becomes: object.data.state == "ripe"
          for: 20s
  yearly:
    handler: witness.ts
    events: [{ schedule: '${env:SCHEDULE}' }]
  alerted:
    handler: witness.ts
    events: [{ alert: { name: DiskFull } }]
  posted:
    handler: witness.ts
    events: [{ cloudevent: { type: com.example.posted } }]
  retried:
    handler: witness.ts
    with: { whileRecording: fail }
    retry: { attempts: 1000, backoff: 5s, maxBackoff: 5s }
    events: [{ cloudevent: { type: com.example.retried } }]
  dead:
    handler: witness.ts
    with: { whileRecording: fail }
    retry: { attempts: 1 }
    events: [{ cloudevent: { type: com.example.dead } }]
  postponed:
    handler: witness.ts
    with: { whileRecording: postpone }
    concurrency: 1
    events: [{ cloudevent: { type: com.example.postponed } }]
  paused:
    handler: witness.ts
    events: [{ cloudevent: { type: com.example.paused } }]
  limited:
    handler: witness.ts
    limit: { runs: 1, per: 36500d }
    events: [{ cloudevent: { type: com.example.limited } }]
  guarded:
    handler: witness.ts
    approval: required
    events: [{ cloudevent: { type: com.example.guarded } }]

  step:
    handler: step.ts
    events: [{ step: {} }]
  planned:
    events: [{ cloudevent: { type: com.example.planned } }]
    lock: shelves
    steps:
      - { id: first, function: step, input: { text: '${{ event.id }}' } }
      - id: each
        forEach: [a, b, c]
        function: step
        input: { text: '${{ item }}', waitsWhileRecording: '${{ item == "b" }}' }
      - { id: last, function: step, input: { text: '${{ steps.first.result.text }}' } }
