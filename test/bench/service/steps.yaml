service: bench
provider:
  namespace: ${env:NAMESPACE}
functions:
  step:
    handler: step.ts
    events: [{ step: {} }]
