service: fleet

functions:
  patches: { uses: topology-patches }
  labels: { handler: handler.ts }
