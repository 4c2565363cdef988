import { isDeepStrictEqual } from 'node:util';
import { defineFunction, later, resourceData } from 'onkube';
import { z } from 'zod';

const NAMESPACE = { apiVersion: 'v1', kind: 'Namespace' } as const;
const SECRET = { apiVersion: 'v1', kind: 'Secret' } as const;
const COPIED_FROM = 'example.com/copied-from';

export default defineFunction({
  config: z.object({ namespace: z.string(), name: z.string() }),
  data: resourceData(NAMESPACE, SECRET),

  // One run for each namespace that the event concerns, so one that refuses its copy holds up no other.
  merge: true,
  async keys({ data: { object } }, { kube, config }) {
    const namespace = object.metadata.namespace ?? object.metadata.name;
    if (namespace !== config.namespace) return namespace;
    const all = await kube.list(NAMESPACE);
    return all.map(({ metadata }) => metadata.name).filter((name) => name !== config.namespace);
  },

  async handle(_event, { kube, config, key: namespace, log }) {
    const home = await kube.get({ ...NAMESPACE, name: namespace });
    if (!home || home.metadata.deletionTimestamp) return 'the namespace is going away';
    // Events carry digests in place of a Secret's values, so the source is read live.
    const source = await kube.get({ ...SECRET, ...config });
    if (!source) return 'there is no source to copy';

    const { type, data = {} } = source;
    const origin = `${config.namespace}/${config.name}`;
    const metadata = { namespace, name: config.name, annotations: { [COPIED_FROM]: origin } };
    const copy = await kube.get({ ...SECRET, namespace, name: config.name });
    if (!copy) return (await kube.create({ ...SECRET, metadata, type, data })).action;

    if (copy.metadata.annotations?.[COPIED_FROM] !== origin) {
      log.warn(`leaving ${namespace}/${config.name} alone: it is not a copy of ${origin}`);
      return 'not a copy';
    }
    if (copy.type === type && isDeepStrictEqual(copy.data ?? {}, data)) return 'unchanged';
    if (copy.type !== type || copy.immutable) {
      await kube.delete(copy, { ifUnchanged: true });
      return later('1s', 'the copy cannot be changed, so it is made again');
    }
    return (await kube.patch(copy, [{ op: 'add', path: '/data', value: data }], { ifUnchanged: true })).action;
  },
});
