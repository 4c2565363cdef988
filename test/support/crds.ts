import type { Manifest } from 'onkube';

/** A CRD whose objects may hold anything. */
export function openCrd(
  apiVersion: string,
  kind: string,
  { plural = `${kind.toLowerCase()}s`, scope = 'Namespaced', subresources = {} } = {},
): Manifest {
  const [group, name] = apiVersion.split('/');
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope,
      names: { kind, plural },
      versions: [{ name, served: true, storage: true, schema, subresources }],
    },
  };
}
