import type { Manifest } from './objects.ts';

/** A custom kind with one version and a status subresource. */
export interface CustomKind {
  apiVersion: string;
  kind: string;
  plural: string;
  namespaced: boolean;
  aliases?: { shortNames: string[]; categories: string[] };
  /** What `kubectl get` shows: for each heading, a field's path. */
  columns?: Record<string, string>;
  /** Without one, the kind takes any fields. */
  schema?: object;
}

export function crdOf({ apiVersion, kind, plural, namespaced, aliases, columns, schema }: CustomKind): Manifest {
  const [group = '', name] = apiVersion.split('/');
  const additionalPrinterColumns = Object.entries(columns ?? {}).map(([heading, jsonPath]) => ({
    name: heading,
    type: jsonPath === '.metadata.creationTimestamp' ? 'date' : 'string',
    jsonPath,
  }));
  const version = {
    name,
    served: true,
    storage: true,
    subresources: { status: {} },
    ...(columns && { additionalPrinterColumns }),
    schema: { openAPIV3Schema: schema ?? { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: namespaced ? 'Namespaced' : 'Cluster',
      names: { kind, plural, singular: kind.toLowerCase(), ...aliases },
      versions: [version],
    },
  };
}
