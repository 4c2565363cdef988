import { defineFunction, ownerReference, resourceData, rollOut, type KubeObject, type Manifest } from 'onkube';
import { z } from 'zod';

const SHOP = {
  apiVersion: 'example.com/v1',
  kind: 'Shop',
  schema: z.object({ spec: z.object({ image: z.string() }) }),
} as const;

const TIERS = [['store'], ['api', 'worker'], ['web']];

function deployment(shop: KubeObject, part: string, image: string): Manifest {
  const { namespace, name } = shop.metadata;
  const labels = { 'example.com/shop': name, 'example.com/part': part };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { namespace, name: `${name}-${part}`, labels, ownerReferences: [ownerReference(shop)] },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name: part, image, args: [part] }] } },
    },
  };
}

export default defineFunction({
  data: resourceData(SHOP, { apiVersion: 'apps/v1', kind: 'Deployment' }),
  merge: true,
  // A Deployment's events count as its Shop's. They are what moves the roll on.
  keys({ data: { object } }) {
    const { namespace, name, labels } = object.metadata;
    return `${namespace}/${object.kind === 'Shop' ? name : labels?.['example.com/shop']}`;
  },

  async handle(_event, { kube, key }) {
    const [namespace, name = ''] = key.split('/');
    const shop = await kube.get({ ...SHOP, namespace, name });
    if (!shop || shop.metadata.deletionTimestamp) return;

    const tiers = TIERS.map((parts) => parts.map((part) => deployment(shop, part, shop.spec.image)));
    const { complete, message } = await rollOut(kube, tiers);
    await kube.setStatus(shop, { complete, message });
  },
});
