import { operationPermissions, type Permission } from 'onkube';
import type { Action, Settings } from './settings.ts';

const rule = (group: string, resources: string[], ...verbs: string[]): Permission => ({
  apiGroups: [group],
  resources,
  verbs,
});

const RECORDING = rule('', ['events'], 'get', 'create');
/** For the opt-out, which the namespace and any owner may carry. */
const OPT_OUT_READS = [
  rule('', ['namespaces', 'pods'], 'get'),
  rule('apps', ['replicasets', 'deployments', 'statefulsets', 'daemonsets'], 'get'),
  rule('batch', ['jobs', 'cronjobs'], 'get'),
];

const IN_EACH_NAMESPACE: Record<Exclude<Action, 'cordon' | 'drain'>, Permission[]> = {
  'delete-pod': [rule('', ['pods'], 'delete')],
  restart: [rule('apps', ['deployments', 'statefulsets', 'daemonsets'], 'patch')],
  rollback: [rule('apps', ['deployments'], 'patch'), rule('apps', ['replicasets'], 'list')],
  scale: [
    rule('apps', ['deployments', 'statefulsets'], 'patch'),
    rule('autoscaling', ['horizontalpodautoscalers'], 'get', 'list', 'patch'),
  ],
  'delete-job': [rule('batch', ['jobs'], 'delete')],
  'grow-claim': [rule('', ['persistentvolumeclaims'], 'get', 'patch')],
};

const within = (namespaces: (string | undefined)[], rules: Permission[]): Permission[] =>
  namespaces.flatMap((namespace) => rules.map((permission) => ({ ...permission, namespace })));

/** What it takes to judge a node, and the pods that a drain would evict from these namespaces. */
export function nodeReads(drained: (string | undefined)[]): Permission[] {
  const pods = drained.length > 0 ? [rule('', ['pods'], 'list')] : [];
  return [rule('', ['nodes'], 'get'), ...pods, ...within(drained, OPT_OUT_READS)];
}

export function permissionsFor(settings: Settings, service: { namespace: string }): Permission[] {
  if (settings.action === 'cordon' || settings.action === 'drain') {
    return [
      ...nodeReads(settings.action === 'drain' ? settings.namespaces : []),
      // Where Kubernetes keeps a node's Events.
      ...within(['default'], [RECORDING]),
      ...operationPermissions(service.namespace),
    ];
  }
  const { action, namespaces } = settings;
  const classes = action === 'grow-claim' ? [rule('storage.k8s.io', ['storageclasses'], 'get')] : [];
  return [...within(namespaces, [...IN_EACH_NAMESPACE[action], ...OPT_OUT_READS, RECORDING]), ...classes];
}
