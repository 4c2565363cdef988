import type { V1ObjectMeta } from '@kubernetes/client-node';
import { canonicalJson, ownerReference, stableId, type Kind, type Manifest, type Wire } from 'onkube';
import type { Cluster } from '../cluster.ts';

/** A rendered object, and the field of the resource that asks for it. */
export interface Wanted<Body = unknown> {
  field: string;
  manifest: Manifest & Body;
}

export const hashOf = (value: unknown): string => stableId(canonicalJson(value));

/** The part of a manifest that every kind has. */
export function header({ druid }: Cluster, { apiVersion, kind }: Kind, metadata: Manifest['metadata']): Manifest {
  const owned: Wire<V1ObjectMeta> = { namespace: druid.metadata.namespace, ownerReferences: [ownerReference(druid)] };
  return { apiVersion, kind, metadata: { ...metadata, ...owned } };
}
