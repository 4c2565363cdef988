import type { V1DeploymentSpec, V1StatefulSetSpec } from '@kubernetes/client-node';
import type { Wire } from 'onkube';
import type { Cluster, Group } from '../cluster.ts';
import { DEPLOYMENT, STATEFUL_SET, type Labels } from '../kinds.ts';
import type { NodeSpec } from '../spec.ts';
import type { PodTemplate } from './pod-template.ts';
import { header, type Wanted } from './wanted.ts';

type WorkloadSpec = Wire<V1DeploymentSpec & Partial<V1StatefulSetSpec>> & { replicas: number };
export type WantedWorkload = Wanted<{ spec: WorkloadSpec }>;

interface Parts {
  selector: Labels;
  template: PodTemplate;
  serviceName: string;
}

/** Omitted means none, except under an autoscaler, which never acts on a workload at zero. */
const replicasOf = ({ replicas, hpAutoscaler }: NodeSpec): number =>
  replicas ?? (hpAutoscaler ? (hpAutoscaler.minReplicas ?? 1) : 0);

const statefulSetFields = (node: NodeSpec, serviceName: string): Partial<WorkloadSpec> => ({
  serviceName,
  podManagementPolicy: node.podManagementPolicy ?? 'Parallel',
  updateStrategy: node.updateStrategy ?? {},
  volumeClaimTemplates: (node.volumeClaimTemplates ?? []).map(({ metadata, spec }) => ({ metadata, spec })),
});

const deploymentFields = ({ maxSurge, maxUnavailable }: NodeSpec): Partial<WorkloadSpec> => ({
  strategy: { type: 'RollingUpdate', rollingUpdate: { maxSurge, maxUnavailable } },
});

export function renderWorkload(cluster: Cluster, group: Group, parts: Parts): WantedWorkload {
  const { name, field, labels, node } = group;
  const stateful = node.kind === 'StatefulSet';
  const spec = {
    replicas: replicasOf(node),
    selector: { matchLabels: parts.selector },
    template: parts.template,
    ...(stateful ? statefulSetFields(node, parts.serviceName) : deploymentFields(node)),
  };
  const metadata = { name, labels, annotations: node.workloadAnnotations };
  return { field, manifest: { ...header(cluster, stateful ? STATEFUL_SET : DEPLOYMENT, metadata), spec } };
}
