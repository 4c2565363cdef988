import { readiness, type KubeObject, type ObjectOf } from 'onkube';
import { skip, wait, type Decision } from '../decision.ts';
import { asA, DAEMON_SET, DEPLOYMENT, isA, STATEFUL_SET } from '../kinds.ts';

export type Workload = ObjectOf<typeof DEPLOYMENT> | ObjectOf<typeof STATEFUL_SET> | ObjectOf<typeof DAEMON_SET>;

/** The one that `kubectl rollout restart` sets. */
const RESTARTED_AT = 'kubectl.kubernetes.io/restartedAt';

export const asWorkload = (object: KubeObject): Workload =>
  isA(STATEFUL_SET, object) || isA(DAEMON_SET, object) ? object : asA(DEPLOYMENT, object);

/** Why the workload's pod template is not to be changed now, if there is a reason. */
export function objectionToRollout(workload: Workload, confirm: boolean): Decision | undefined {
  const { metadata, spec, status } = workload;
  if ((status?.observedGeneration ?? 0) < (metadata.generation ?? 0))
    return wait('2s', 'its controller has not seen the latest change');
  const { ready, reason } = readiness(workload);
  if (confirm && ready) return skip('Recovered', reason);
  return spec && 'paused' in spec && spec.paused ? skip('Unsuitable', 'its rollout is paused') : undefined;
}

export function restart(workload: Workload, confirm: boolean, askedAt: number, now: number): Decision {
  const { spec } = workload;
  const restartedAt = Date.parse(spec?.template.metadata?.annotations?.[RESTARTED_AT] ?? '');
  if (restartedAt >= askedAt) return skip('AlreadyDone', 'it has been restarted since the alert');
  if (spec && 'updateStrategy' in spec && spec.updateStrategy?.type === 'OnDelete')
    return skip('Unsuitable', 'its update strategy is OnDelete, so no pod would restart');
  const template = { metadata: { annotations: { [RESTARTED_AT]: new Date(now).toISOString() } } };
  return objectionToRollout(workload, confirm) ?? { type: 'edit', what: 'restart its pods', spec: { template } };
}
