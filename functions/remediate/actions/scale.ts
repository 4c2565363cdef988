import type { ObjectOf } from 'onkube';
import { skip, type Decision } from '../decision.ts';
import type { AUTOSCALER } from '../kinds.ts';
import type { SettingsOf } from '../settings.ts';
import type { Workload } from './workload.ts';

type Autoscaler = ObjectOf<typeof AUTOSCALER>;
type Bounds = Pick<SettingsOf<'scale'>, 'by' | 'min' | 'max'>;

/** Moves only in the direction of `by`, so a count that someone has set beyond a bound is not pulled back. */
function step(field: string, from: number, { by, min, max }: Bounds): Decision {
  const to = by > 0 ? Math.min(Math.max(from + by, min), max) : Math.max(Math.min(from + by, max), min);
  if (Math.sign(to - from) !== Math.sign(by))
    return skip('AtBound', `its ${field} is ${from}, and the bounds are ${min} to ${max}`);
  return { type: 'edit', what: `scale ${field} from ${from} to ${to}`, spec: { [field]: to } };
}

export function scaleWorkload({ kind, metadata, spec }: Workload, autoscalers: Autoscaler[], bounds: Bounds): Decision {
  const manager = autoscalers.find(
    (autoscaler) =>
      autoscaler.spec.scaleTargetRef.kind === kind && autoscaler.spec.scaleTargetRef.name === metadata.name,
  );
  if (manager) return skip('Unsuitable', `the autoscaler ${manager.metadata.name} would undo it`);
  const replicas = spec && 'replicas' in spec ? (spec.replicas ?? 1) : 1;
  if (replicas === 0 && bounds.min > 0) return skip('Unsuitable', 'someone has scaled it to 0');
  return step('replicas', replicas, bounds);
}

export function scaleAutoscaler({ spec, status }: Autoscaler, bounds: Bounds): Decision {
  const { minReplicas = 1, maxReplicas } = spec;
  const running = status?.currentReplicas ?? 0;
  if (bounds.by > 0 && running < maxReplicas)
    return skip('Recovered', `it runs ${running} of at most ${maxReplicas} replicas`);
  return step('maxReplicas', maxReplicas, { ...bounds, min: Math.min(Math.max(bounds.min, minReplicas), bounds.max) });
}
