import type { V1OwnerReference } from '@kubernetes/client-node';
import type { KubeObject, Manifest, ObjectRef, Target, Wire } from './objects.ts';

export type OwnerReference = Wire<V1OwnerReference>;

/** The kind, name and UID of an object. */
export function refOf(target: Target | Manifest): ObjectRef {
  const { apiVersion, kind } = target;
  const { namespace, name, uid } = 'metadata' in target ? target.metadata : target;
  return { apiVersion, kind, ...(namespace !== undefined && { namespace }), name, ...(uid !== undefined && { uid }) };
}

/** `Deployment shop/web`, `Node a`. */
export function describeObject(target: Target | Manifest): string {
  const { kind, namespace, name } = refOf(target);
  return `${kind} ${namespace ? `${namespace}/` : ''}${name}`;
}

/**
 * An entry for `metadata.ownerReferences`, which has a dependent deleted with this owner. `blockOwnerDeletion` is off
 * unless asked for, because some clusters allow it only to accounts that may update the owner's finalizers.
 */
export function ownerReference(
  { apiVersion, kind, metadata: { name, uid } }: KubeObject,
  options: Pick<OwnerReference, 'controller' | 'blockOwnerDeletion'> = {},
): OwnerReference {
  return { apiVersion, kind, name, uid, controller: true, ...options };
}

/** The one owner that manages an object. */
export function controllerOf(object: KubeObject | Manifest): OwnerReference | undefined {
  return object.metadata.ownerReferences?.find((owner) => owner.controller);
}
