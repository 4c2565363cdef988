import { formatDuration } from '../support/duration.ts';
import { counted } from '../support/text.ts';
import type { Log } from '../telemetry/log.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import { endOf, isWorthRecording, type Attempt } from './completion.ts';

/** Counts a run and logs its end. A run that had nothing to do is a debug line, or a large sync would bury the rest. */
export function reportAttempt(attempt: Attempt, log: Log, metrics: Metrics): void {
  if (!isWorthRecording(attempt)) return;
  const { fn, verdict, event } = attempt;
  const { writes, emitted } = attempt.invocation;
  const { outcome, message } = endOf(attempt);
  const fields = { function: fn.name, key: attempt.claim.address.key, event: event.type, eventId: event.id };
  metrics.observeRun(fn.name, outcome, attempt.endedAt - attempt.startedAt);

  if (verdict.type === 'dead') {
    log.error(`gave up after ${counted(verdict.attempts, 'attempt')}; see onkube dead-letters list`, {
      ...fields,
      error: message,
    });
  } else if (verdict.type === 'finished') {
    if (outcome === 'dropped') log.info('dropped an event', { ...fields, reason: message });
    else if (writes.length + emitted.length === 0) log.debug('done', fields);
    else log.info('done', { ...fields, writes: writes.length, emitted: emitted.length });
  } else if (outcome === 'later') {
    log[verdict.delayMs < 1000 ? 'debug' : 'info'](`waiting ${formatDuration(verdict.delayMs)}`, {
      ...fields,
      reason: message,
    });
  } else {
    log.warn(`attempt ${verdict.failures} failed; again in ${formatDuration(verdict.delayMs)}`, {
      ...fields,
      error: message,
    });
  }
}
