// The public API: what `import … from 'onkube'` gives. Built-in functions use nothing else.
export { alertData, type Alert } from './alerts/parse.ts';
export * as clusterConfig from './cluster-config/index.ts';
export type { CloudEvent, EventDraft } from './events/envelope.ts';
export { EventType, type ResourceAction } from './events/types.ts';
export type { Context, KeysContext } from './function/context.ts';
export { defineFunction, type FunctionDefinition } from './function/define.ts';
export { later, PermanentError, type Later } from './function/outcomes.ts';
export { resourceData, type ResourceData } from './function/resource-data.ts';
export * as topology from './hooks/index.ts';
export * from './kube/index.ts';
export * from './operations/index.ts';
export * from './rollout/index.ts';
export * from './rook/index.ts';
export type { Permission, TriggerInput } from './service/inputs.ts';
export { duration, formatDuration } from './support/duration.ts';
export { messageOf } from './support/errors.ts';
export { canonicalJson, stableId } from './support/hash.ts';
export type { Log } from './telemetry/log.ts';
