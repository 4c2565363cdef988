import { describeObject, EventType, type Alert, type Context, type ObjectRef } from 'onkube';
import type { Applied } from './apply.ts';
import type { Skip } from './decision.ts';
import { quoted } from './labels.ts';
import type { Settings } from './settings.ts';

export const describeAlert = ({ labels }: Alert): string => `alert ${quoted(labels.alertname ?? '')}`;

export function describeEnd(alert: Alert, target: ObjectRef | undefined, end: Applied | Skip): string {
  const about = `${describeAlert(alert)}${target ? ` on ${describeObject(target)}` : ''}`;
  if (end.type === 'skip') return `${about}: did nothing, because ${end.why}`;
  return `${about}: ${end.operation === undefined ? 'done' : 'started'}: ${end.what}`;
}

/** Logs and emits how a run ended, and returns the event's data. */
export async function report(
  alert: Alert,
  target: ObjectRef | undefined,
  end: Applied | Skip,
  { kube, config, log, emit, key, functionName, dryRun }: Context<Settings>,
): Promise<object> {
  const message = describeEnd(alert, target, end);
  if (end.type === 'skip' && target?.uid) await kube.record(target, { reason: 'RemediationSkipped', message });
  const details =
    end.type === 'skip'
      ? { outcome: 'skipped', reason: end.reason }
      : { outcome: end.operation === undefined ? 'done' : 'started', operation: end.operation };
  const data = { ...details, function: functionName, action: config.action, target, message, dryRun, alert };
  log.info(message);
  emit({ type: EventType.remediationCompleted, subject: key, data });
  return data;
}
