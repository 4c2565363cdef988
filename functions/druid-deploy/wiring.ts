// The function's settings, and the events and permissions that follow from them.
import { duration, type Permission, type TriggerInput } from 'onkube';
import { z } from 'zod';
import * as kinds from './kinds.ts';

export const configSchema = z.strictObject({
  namespaces: z.array(z.string().min(1)).min(1).optional(),
  /** How long a claim stays marked as an orphan before it is deleted. */
  orphanGracePeriod: duration.prefault('60s'),
  /** References are not labelled, so following them means watching every ConfigMap. */
  watchExtraConfig: z.boolean().default(true),
});

export type Config = z.infer<typeof configSchema>;

const labelSelector = kinds.CLUSTER_LABEL;

export function events({ namespaces: namespace, watchExtraConfig }: Config): TriggerInput[] {
  const follow = (name: string, kind: { apiVersion: string; kind: string }, changed?: string[]): TriggerInput => ({
    name,
    kubernetes: { ...kind, namespace, labelSelector, ...(changed && { changed }) },
  });
  // Edits by others are left alone, so of these kinds only the coming and going matters.
  const ownership = ['metadata.ownerReferences'];
  return [
    { name: 'druid', kubernetes: { ...kinds.DRUID, namespace } },
    follow('stateful-set', kinds.STATEFUL_SET),
    follow('deployment', kinds.DEPLOYMENT),
    follow('pod', kinds.POD, ['status']),
    follow('claim', kinds.CLAIM, ['metadata.labels', 'status.phase']),
    follow('service', kinds.SERVICE, ownership),
    follow('budget', kinds.BUDGET, ownership),
    follow('autoscaler', kinds.AUTOSCALER, ownership),
    follow('ingress', kinds.INGRESS, ownership),
    watchExtraConfig
      ? { name: 'any-config', kubernetes: { ...kinds.CONFIG_MAP, namespace, changed: ['data'] } }
      : follow('config', kinds.CONFIG_MAP, ownership),
  ];
}

const MANAGE = ['get', 'list', 'create', 'patch', 'delete'];

export const permissions = ({ namespaces }: Config): Permission[] =>
  (namespaces ?? [undefined]).flatMap((namespace) => [
    { apiGroups: ['druid.apache.org'], resources: ['druids'], verbs: ['get', 'list', 'patch'], namespace },
    { apiGroups: ['druid.apache.org'], resources: ['druids/status'], verbs: ['patch'], namespace },
    { apiGroups: ['apps'], resources: ['statefulsets', 'deployments'], verbs: MANAGE, namespace },
    { apiGroups: [''], resources: ['configmaps', 'services', 'persistentvolumeclaims'], verbs: MANAGE, namespace },
    { apiGroups: ['policy'], resources: ['poddisruptionbudgets'], verbs: MANAGE, namespace },
    { apiGroups: ['autoscaling'], resources: ['horizontalpodautoscalers'], verbs: MANAGE, namespace },
    { apiGroups: ['networking.k8s.io'], resources: ['ingresses'], verbs: MANAGE, namespace },
    { apiGroups: [''], resources: ['pods'], verbs: ['get', 'list', 'delete'], namespace },
    { apiGroups: [''], resources: ['events'], verbs: ['get', 'create'], namespace },
  ]);
