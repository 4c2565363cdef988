service: bench
functions:
  nothing:
    handler: nothing.ts
    events: [{ cloudevent: { type: com.example.bench } }]
