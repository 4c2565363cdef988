// The Druid resource, the kinds of object that it owns, and the names that tie them together.
import { controllerOf, type AnyObject, type KubeObject, type ObjectOf } from 'onkube';

export const DRUID = { apiVersion: 'druid.apache.org/v1alpha1', kind: 'Druid' } as const;
export const STATEFUL_SET = { apiVersion: 'apps/v1', kind: 'StatefulSet' } as const;
export const DEPLOYMENT = { apiVersion: 'apps/v1', kind: 'Deployment' } as const;
export const CONFIG_MAP = { apiVersion: 'v1', kind: 'ConfigMap' } as const;
export const SERVICE = { apiVersion: 'v1', kind: 'Service' } as const;
export const BUDGET = { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget' } as const;
export const AUTOSCALER = { apiVersion: 'autoscaling/v2', kind: 'HorizontalPodAutoscaler' } as const;
export const INGRESS = { apiVersion: 'networking.k8s.io/v1', kind: 'Ingress' } as const;
export const CLAIM = { apiVersion: 'v1', kind: 'PersistentVolumeClaim' } as const;
export const POD = { apiVersion: 'v1', kind: 'Pod' } as const;

export type Druid = AnyObject;
export type StatefulSet = ObjectOf<typeof STATEFUL_SET>;
export type Workload = StatefulSet | ObjectOf<typeof DEPLOYMENT>;
export type Claim = ObjectOf<typeof CLAIM>;
export type Pod = ObjectOf<typeof POD>;
export type Labels = Record<string, string>;

export const CLUSTER_LABEL = 'druid_cr';
export const GROUP_LABEL = 'nodeSpecUniqueStr';

export const isStatefulSet = (object: KubeObject): object is StatefulSet => object.kind === STATEFUL_SET.kind;

/** Ownership goes by UID. Labels only narrow the search, since anyone may copy them. */
export const isOwnedBy = (object: KubeObject, owner: KubeObject): boolean =>
  controllerOf(object)?.uid === owner.metadata.uid;

export const isTerminating = ({ metadata }: KubeObject): boolean => metadata.deletionTimestamp !== undefined;

/** Unique within a namespace, and fit for a message. */
export const titleOf = ({ kind, metadata }: { kind: string; metadata: { name: string } }): string =>
  `${kind} ${metadata.name}`;
