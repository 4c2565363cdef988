// Which Druid resources an event concerns. A key is `namespace/name`.
import { EventType, isKubeError, type CloudEvent, type KeysContext } from 'onkube';
import { z } from 'zod';
import { CLUSTER_LABEL, CONFIG_MAP, DRUID, type Druid } from './kinds.ts';
import { specSchema } from './spec.ts';
import type { Config } from './wiring.ts';

const aboutObject = z.object({
  object: z.object({
    kind: z.string(),
    metadata: z.object({
      namespace: z.string(),
      name: z.string(),
      labels: z.record(z.string(), z.string()).optional(),
    }),
  }),
});

const withReferences = z.object({ extraCommonConfig: specSchema.shape.extraCommonConfig });

const keyOf = ({ metadata }: Druid): string => `${metadata.namespace}/${metadata.name}`;

async function allDruids({ kube, config }: KeysContext<Config>): Promise<Druid[]> {
  try {
    const lists = (config.namespaces ?? [undefined]).map((namespace) => kube.list({ ...DRUID, namespace }));
    return (await Promise.all(lists)).flat();
  } catch (error) {
    if (isKubeError(error, 'KindMissing')) return [];
    throw error;
  }
}

function refersTo(druid: Druid, configMap: { namespace: string; name: string }): boolean {
  const references = withReferences.safeParse(druid.spec).data?.extraCommonConfig ?? [];
  return references.some(
    ({ name, namespace = druid.metadata.namespace }) => name === configMap.name && namespace === configMap.namespace,
  );
}

export async function keys(event: CloudEvent, context: KeysContext<Config>): Promise<string[]> {
  const object = aboutObject.safeParse(event.data).data?.object;
  // Such as a schedule that the service's file adds.
  if (!object) return (await allDruids(context)).map(keyOf);

  const { namespace, name, labels } = object.metadata;
  if (context.config.namespaces?.includes(namespace) === false) return [];
  const owner = object.kind === DRUID.kind ? name : labels?.[CLUSTER_LABEL];
  const own = owner ? [`${namespace}/${owner}`] : [];
  // At the first start every Druid has an event of its own, so the cluster's other ConfigMaps cost no request.
  if (object.kind !== CONFIG_MAP.kind || event.type === EventType.existing) return own;
  const users = (await allDruids(context)).filter((druid) => refersTo(druid, object.metadata));
  return [...new Set([...own, ...users.map(keyOf)])];
}
