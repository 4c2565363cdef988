import { randomUUID } from 'node:crypto';
import type { Kube } from '../kube/kube.ts';

export interface NodeSpec {
  name: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  taints?: { key: string; value?: string; effect: string }[];
  providerID?: string;
}

/** The machine behind one Node. */
export interface Host {
  name: string;
  address: string;
  state: keyof typeof READY_CONDITIONS;
}

const READY_CONDITIONS = {
  ready: { status: 'True', reason: 'KubeletReady' },
  notReady: { status: 'False', reason: 'KubeletNotReady' },
  dead: { status: 'Unknown', reason: 'NodeStatusUnknown' },
} as const;

const CAPACITY = { cpu: '64', memory: '256Gi', 'ephemeral-storage': '1Ti', pods: '250' };

const nodeOf = ({ name }: Host) => ({ apiVersion: 'v1', kind: 'Node', name }) as const;

export async function registerHost(kube: Kube, host: Host, spec: NodeSpec): Promise<void> {
  const { name, annotations, taints, providerID } = spec;
  const labels = { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux', ...spec.labels };
  const status = {
    capacity: CAPACITY,
    allocatable: CAPACITY,
    addresses: [{ type: 'InternalIP', address: host.address }],
    nodeInfo: { bootID: randomUUID(), operatingSystem: 'linux', kubeletVersion: 'v1.34.0-simulated' },
  };
  const metadata = { name, labels, annotations };
  await kube.create({ apiVersion: 'v1', kind: 'Node', metadata, spec: { taints, providerID }, status });
  await reportState(kube, host);
  // Admission taints every new node as not ready, and the controller that lifts this may not be running.
  await kube.edit(nodeOf(host), (node) => ({
    spec: { taints: node.spec?.taints?.filter(({ key }) => key !== 'node.kubernetes.io/not-ready') },
  }));
}

export async function reportState(kube: Kube, host: Host): Promise<void> {
  if (host.state !== 'dead') await renewLease(kube, host);
  await kube.setCondition(nodeOf(host), { type: 'Ready', ...READY_CONDITIONS[host.state] });
}

export async function renewLease(kube: Kube, { name }: Host): Promise<void> {
  // A Lease's times have microseconds.
  const renewTime = new Date().toISOString().replace('Z', '000Z');
  await kube.apply({
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: { namespace: 'kube-node-lease', name },
    spec: { holderIdentity: name, leaseDurationSeconds: 40, renewTime },
  });
}

export async function changeBootId(kube: Kube, host: Host): Promise<void> {
  await kube.setStatus(nodeOf(host), { nodeInfo: { bootID: randomUUID() } });
}
