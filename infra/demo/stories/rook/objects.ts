// The objects that Rook makes for monitors, with the names and labels that it gives them.
import type { KubeObject, Manifest } from 'onkube';
import { crdOf } from '../../../../shared/kube/crd.ts';

export const CLAIM = { apiVersion: 'v1', kind: 'PersistentVolumeClaim' } as const;
export const DEPLOYMENT = { apiVersion: 'apps/v1', kind: 'Deployment' } as const;
export const CEPH_CLUSTER = { apiVersion: 'ceph.rook.io/v1', kind: 'CephCluster', name: 'rook-ceph' } as const;
export const ENDPOINTS = { apiVersion: 'v1', kind: 'ConfigMap', name: 'rook-ceph-mon-endpoints' } as const;

export const CLAIM_TEMPLATE = {
  spec: { storageClassName: 'rook-local', resources: { requests: { storage: '10Gi' } } },
};

/** Stands in for Rook's own CRD. */
export const cephClusterCrd = crdOf({ ...CEPH_CLUSTER, plural: 'cephclusters', namespaced: true });

export interface MonitorOptions {
  canary?: boolean;
  hostPath?: boolean;
  hostNetwork?: boolean;
  /** More fields of the pod's spec. */
  placement?: object;
}

export const nameOf = (id: string): string => `rook-ceph-mon-${id}`;

/** The metadata that everything of one CephCluster shares. */
export function ownedBy({ apiVersion, kind, metadata: { name, namespace, uid } }: KubeObject) {
  return { namespace, ownerReferences: [{ apiVersion, kind, name, uid, controller: true }] };
}

function selectorOf({ metadata: { namespace = '' } }: KubeObject, id: string, canary = false): Record<string, string> {
  const labels = { app: 'rook-ceph-mon', mon: id, ceph_daemon_id: id, rook_cluster: namespace, mon_cluster: namespace };
  return canary ? { ...labels, mon_canary: 'true' } : labels;
}

/** A claim is made for the canary, and keeps the canary's labels for life. */
export function monitorClaim(cluster: KubeObject, id: string): Manifest {
  const labels = { ...selectorOf(cluster, id, true), pvc_name: nameOf(id) };
  return {
    ...CLAIM,
    metadata: { ...ownedBy(cluster), name: nameOf(id), labels },
    spec: { ...CLAIM_TEMPLATE.spec, accessModes: ['ReadWriteOnce'] },
  };
}

export function monitorDeployment(cluster: KubeObject, id: string, options: MonitorOptions): Manifest {
  const { canary, hostPath, hostNetwork, placement } = options;
  const matchLabels = selectorOf(cluster, id, canary);
  const labels = { ...matchLabels, ...(!canary && { mon_daemon: 'true' }), ...(!hostPath && { pvc_name: nameOf(id) }) };
  const store = hostPath
    ? { hostPath: { path: `/var/lib/rook/mon-${id}/data` } }
    : { persistentVolumeClaim: { claimName: nameOf(id) } };
  const pod = {
    ...placement,
    hostNetwork,
    containers: [{ name: 'mon', image: 'example.com/ceph' }],
    volumes: [{ name: 'ceph-daemon-data', ...store }],
  };
  return {
    ...DEPLOYMENT,
    metadata: { ...ownedBy(cluster), name: canary ? `${nameOf(id)}-canary` : nameOf(id), labels },
    spec: {
      replicas: 1,
      strategy: { type: 'Recreate' },
      selector: { matchLabels },
      template: { metadata: { labels }, spec: pod },
    },
  };
}
