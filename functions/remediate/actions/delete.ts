import { controllerOf, readiness, type KubeObject, type ObjectOf } from 'onkube';
import { skip, wait, type Decision } from '../decision.ts';
import type { POD } from '../kinds.ts';
import type { SettingsOf } from '../settings.ts';

type Pod = ObjectOf<typeof POD>;

/** A crash-looping container counts as ready between its start and its next crash. */
const PROVEN_AFTER_MS = 60_000;

function hasJustRestarted({ status }: Pod, now: number): boolean {
  return (status?.containerStatuses ?? []).some(
    ({ restartCount, state }) =>
      restartCount > 0 && now - Date.parse(state?.running?.startedAt ?? '') < PROVEN_AFTER_MS,
  );
}

export function deletePod(pod: Pod, { confirm, force }: SettingsOf<'delete-pod'>, now: number): Decision {
  const owner = controllerOf(pod);
  if (pod.status?.phase === 'Succeeded') return skip('Recovered', 'it has finished');
  if (confirm && readiness(pod).ready) {
    return hasJustRestarted(pod, now) ? wait('5s', 'it has only just restarted') : skip('Recovered', 'it is ready');
  }
  if (owner?.kind === 'Node') return skip('Unsuitable', 'it is a static pod, which a delete does not restart');
  if (!owner && !force) return skip('Unsuitable', 'no controller would make it again; with.force allows that');
  return { type: 'delete', what: 'delete the pod' };
}

export function deleteJob(job: KubeObject): Decision {
  const { failed, reason } = readiness(job);
  return failed ? { type: 'delete', what: 'delete the failed Job' } : skip('Recovered', `it has not failed: ${reason}`);
}
