import { defineFunction, resourceData } from 'onkube';
import { z } from 'zod';

const INGRESS = { apiVersion: 'networking.k8s.io/v1', kind: 'Ingress' } as const;

export default defineFunction({
  config: z.object({ registry: z.url() }),
  data: resourceData(INGRESS),

  async handle(event, { kube, config, fetch }) {
    const { namespace = '', name } = event.data.object.metadata;
    const entry = `${config.registry.replace(/\/$/, '')}/ingresses/${namespace}/${name}`;

    // A retried event may be old by now, so the live Ingress decides.
    const ingress = await kube.get({ ...INGRESS, namespace, name });
    const rules = ingress?.metadata.deletionTimestamp ? [] : (ingress?.spec?.rules ?? []);
    const hosts = [...new Set(rules.flatMap((rule) => rule.host ?? []))];

    const put = { method: 'PUT', headers: { 'content-type': 'application/json' }, body: JSON.stringify({ hosts }) };
    const response = await fetch(entry, hosts.length > 0 ? put : { method: 'DELETE' });
    const goneAlready = hosts.length === 0 && response.status === 404;
    // Throwing asks for a retry, and a refused connection throws by itself.
    if (!response.ok && !goneAlready) throw new Error(`the registry answered ${response.status}`);
    return { hosts };
  },
});
