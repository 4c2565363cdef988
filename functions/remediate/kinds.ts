import type { Kind, KubeObject, ObjectOf } from 'onkube';

export const POD = { apiVersion: 'v1', kind: 'Pod' } as const;
export const NODE = { apiVersion: 'v1', kind: 'Node' } as const;
export const CLAIM = { apiVersion: 'v1', kind: 'PersistentVolumeClaim' } as const;
export const DEPLOYMENT = { apiVersion: 'apps/v1', kind: 'Deployment' } as const;
export const REPLICA_SET = { apiVersion: 'apps/v1', kind: 'ReplicaSet' } as const;
export const STATEFUL_SET = { apiVersion: 'apps/v1', kind: 'StatefulSet' } as const;
export const DAEMON_SET = { apiVersion: 'apps/v1', kind: 'DaemonSet' } as const;
export const JOB = { apiVersion: 'batch/v1', kind: 'Job' } as const;
export const AUTOSCALER = { apiVersion: 'autoscaling/v2', kind: 'HorizontalPodAutoscaler' } as const;
export const STORAGE_CLASS = { apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass' } as const;

export function isA<const K extends Kind>(kind: K, object: KubeObject): object is KubeObject & ObjectOf<K> {
  return object.apiVersion === kind.apiVersion && object.kind === kind.kind;
}

/** Types a target, whose kind the action has already decided. */
export function asA<const K extends Kind>(kind: K, object: KubeObject): ObjectOf<K> {
  if (isA(kind, object)) return object;
  throw new TypeError(`expected a ${kind.kind}, not a ${object.kind}`);
}
