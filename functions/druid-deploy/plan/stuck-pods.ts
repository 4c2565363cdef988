import { readiness } from 'onkube';
import type { Change } from '../changes.ts';
import { isOwnedBy, isStatefulSet, isTerminating, type Pod, type StatefulSet } from '../kinds.ts';
import type { Situation } from './plan.ts';

const revisionOf = ({ metadata }: Pod): string | undefined => metadata.labels?.['controller-revision-hash'];

/** Whether the controller would make the pod anew from a later template than it has. */
function wouldBeRenewed(pod: Pod, { spec, status }: StatefulSet): boolean {
  const { type, rollingUpdate } = spec?.updateStrategy ?? {};
  if (type === 'OnDelete' || revisionOf(pod) === status?.updateRevision) return false;
  if (!rollingUpdate) return revisionOf(pod) !== status?.currentRevision;
  return Number(pod.metadata.name.split('-').at(-1)) >= (rollingUpdate.partition ?? 0);
}

function stuckPodOf(statefulSet: StatefulSet, all: Pod[]): Pod | undefined {
  const { spec, status, metadata } = statefulSet;
  if (spec?.podManagementPolicy !== 'OrderedReady' || status?.observedGeneration !== metadata.generation)
    return undefined;
  const down = all.filter((pod) => isOwnedBy(pod, statefulSet) && !readiness(pod).ready);
  // A pod that is on its way out, or is starting from the newest template, is waited for.
  const allStuck = down.every((pod) => !isTerminating(pod) && wouldBeRenewed(pod, statefulSet));
  return allStuck ? down[0] : undefined;
}

/**
 * An OrderedReady StatefulSet waits for a broken pod for ever, even after its template was put right
 * (https://github.com/kubernetes/kubernetes/issues/67250). Deleting that pod lets the correction in.
 */
export function planStuckPods({ cluster, members, observed }: Situation): Change[] {
  if (!cluster.spec.forceDeleteStsPodOnError) return [];
  return members.flatMap(({ live, upToDate }) => {
    const pod = live && upToDate && isStatefulSet(live) && stuckPodOf(live, observed.pods);
    return pod ? { field: 'spec.forceDeleteStsPodOnError', remove: pod, options: { ifUnchanged: true } } : [];
  });
}
