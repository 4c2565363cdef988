import { ROLLOUT_ANNOTATION, type KubeObject, type RolloutPlan } from 'onkube';
import type { Change } from '../changes.ts';
import { AUTOSCALER, CLAIM, isTerminating, titleOf } from '../kinds.ts';
import { objectsOf } from '../render/render.ts';
import type { Situation } from './plan.ts';

/** Deletes what the resource owns and no longer asks for. Claims have rules of their own. */
export function planPruning(
  { cluster, rendering, observed }: Situation,
  { waitingFor, starting }: RolloutPlan,
): Change[] {
  const wanted = new Set(objectsOf(rendering).map(({ manifest }) => titleOf(manifest)));
  const isSpare = (object: KubeObject): boolean =>
    !wanted.has(titleOf(object)) && object.kind !== CLAIM.kind && !isTerminating(object);
  const retiring = observed.workloads
    .filter(isSpare)
    .some(({ metadata }) => metadata.annotations?.[ROLLOUT_ANNOTATION] !== 'new');
  // Pods that await their turn may still use a spare object, and a renamed group serves until its successor does.
  const held = cluster.spec.rollingDeploy && (waitingFor !== undefined || (retiring && starting.length > 0));
  // A spare autoscaler would fight the roll over the replicas of a workload that stays.
  const isUrgent = ({ kind, metadata }: KubeObject): boolean =>
    kind === AUTOSCALER.kind && cluster.groups.some(({ name }) => name === metadata.name);
  return [...observed.owned.values()]
    .filter((object) => isSpare(object) && (!held || isUrgent(object)))
    .map((object) => ({ field: 'spec.nodes', remove: object }));
}
