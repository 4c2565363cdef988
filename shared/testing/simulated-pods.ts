import type { ObjectOf } from '../kube/objects.ts';

export type Pod = ObjectOf<{ apiVersion: 'v1'; kind: 'Pod' }>;
type PodStatus = NonNullable<Pod['status']>;

/** How a pod's containers end. `message` becomes their termination message. */
export type PodEnding = 'Succeeded' | 'Failed' | { exitCode: number; message?: string };

const hasCondition = (pod: Pod, type: string) =>
  pod.status?.conditions?.some((condition) => condition.type === type && condition.status === 'True') ?? false;

export const isReady = (pod: Pod): boolean => hasCondition(pod, 'Ready');
export const isRunning = (pod: Pod): boolean => pod.status?.phase === 'Running';
export const hasEnded = (pod: Pod): boolean => pod.status?.phase === 'Succeeded' || pod.status?.phase === 'Failed';
export const runsToCompletion = (pod: Pod): boolean => pod.spec?.restartPolicy !== 'Always';

/** A kubelet's conditions, with those of others (the scheduler's, an eviction's) kept. */
function conditionsOf(pod: Pod, ready: boolean, now: string): PodStatus['conditions'] {
  const current = pod.status?.conditions ?? [];
  const wanted = { Initialized: true, ContainersReady: ready, Ready: ready };
  const own = Object.entries(wanted).map(([type, holds]) => {
    const status = holds ? 'True' : 'False';
    const same = current.find((condition) => condition.type === type && condition.status === status);
    return same ?? { type, status, lastTransitionTime: now };
  });
  return [...current.filter(({ type }) => !(type in wanted)), ...own];
}

function containersOf(pod: Pod, ready: boolean, state: object): PodStatus['containerStatuses'] {
  return pod.spec?.containers.map(({ name, image = '' }) => ({
    name,
    image,
    imageID: image,
    restartCount: 0,
    ready,
    started: 'running' in state,
    state,
  }));
}

export function runningStatus(pod: Pod, ready: boolean, addresses: { hostIP: string; podIP: string }): PodStatus {
  const now = new Date().toISOString();
  const { startTime = now, podIP = addresses.podIP } = pod.status ?? {};
  return {
    phase: 'Running',
    startTime,
    hostIP: addresses.hostIP,
    podIP,
    podIPs: [{ ip: podIP }],
    conditions: conditionsOf(pod, ready, now),
    containerStatuses: containersOf(pod, ready, { running: { startedAt: startTime } }),
  };
}

export function endedStatus(pod: Pod, ending: PodEnding): PodStatus {
  const now = new Date().toISOString();
  const exit = typeof ending === 'string' ? { exitCode: ending === 'Succeeded' ? 0 : 1 } : ending;
  const succeeded = exit.exitCode === 0;
  const startedAt = pod.status?.startTime ?? now;
  const terminated = { ...exit, reason: succeeded ? 'Completed' : 'Error', startedAt, finishedAt: now };
  return {
    phase: succeeded ? 'Succeeded' : 'Failed',
    conditions: conditionsOf(pod, false, now),
    containerStatuses: containersOf(pod, false, { terminated }),
  };
}
