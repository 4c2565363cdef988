import type { Holds } from '../dispatch/filters.ts';
import type { Intake } from '../dispatch/intake.ts';
import { admission } from '../dispatch/mailbox-rules.ts';
import type { Commit, Journal } from '../journal/journal.ts';
import type { AlertTrigger, ServiceFunction } from '../service/service.ts';
import { counted } from '../support/text.ts';
import type { Log } from '../telemetry/log.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import { alertEvent, episodeOf, RESOLVED } from './alert-event.ts';
import type { Alert, AlertGroup } from './parse.ts';

/** What each trigger has been given of each alert. An alert can fire for longer than event ids are remembered. */
const GIVEN = 'given-alerts';
/** From the last time that an alert was sent. Alertmanager itself repeats at least every five days. */
const MEMORY_MS = 7 * 86_400_000;

interface Given {
  round: number;
  at: number;
}

export interface ReceiverParts {
  journal: Journal;
  intake: Intake;
  holds: Holds;
  log: Log;
  metrics: Metrics;
}

type Listener = { fn: ServiceFunction; trigger: AlertTrigger };
type Draft = Required<Pick<Commit, 'post' | 'state'>> & { woken: Set<string> };

const labelsMatch = ({ labels }: AlertTrigger, alert: Alert): boolean =>
  Object.entries(labels).every(
    ([name, value]) => (Object.hasOwn(alert.labels, name) ? alert.labels[name] : '') === value,
  );

/** The round to deliver now, or undefined for a repeat that causes no run. */
function roundDue(
  given: Given | undefined,
  { cooldownMs }: AlertTrigger,
  alert: Alert,
  now: number,
): number | undefined {
  if (!given) return 0;
  return alert.status === 'firing' && cooldownMs !== undefined && now - given.at >= cooldownMs
    ? given.round + 1
    : undefined;
}

/** Turns Alertmanager's groups into one event for each alert. */
export class AlertReceiver {
  readonly #parts: ReceiverParts;
  readonly #listeners: Listener[];
  readonly #received;
  readonly #truncated;

  constructor(parts: ReceiverParts, functions: ServiceFunction[]) {
    this.#parts = parts;
    this.#listeners = functions.flatMap((fn) =>
      fn.triggers.flatMap((trigger) => (trigger.type === 'alert' ? [{ fn, trigger }] : [])),
    );
    this.#received = parts.metrics.counter('onkube_alerts_received_total', 'Alerts, repeats included', ['status']);
    this.#truncated = parts.metrics.counter('onkube_alerts_truncated_total', 'Alerts that their sender left out', []);
  }

  /** Resolves once the whole group is stored. Throws if it could not be. */
  async receive({ alerts, truncatedAlerts, groupKey }: AlertGroup): Promise<void> {
    const draft: Draft = { post: [], state: [], woken: new Set() };
    for (const alert of alerts) {
      for (const listener of this.#listeners)
        if (labelsMatch(listener.trigger, alert)) await this.#add(draft, listener, alert);
    }
    const wake = [...draft.woken].map((name) => ({ function: name }));
    await this.#parts.intake.offer({ post: draft.post, state: draft.state, wake });

    for (const { status } of alerts) this.#received.inc({ status });
    if (!truncatedAlerts || truncatedAlerts < 0) return;
    this.#truncated.inc(truncatedAlerts);
    const message = `the sender truncated a group, so ${counted(truncatedAlerts, 'alert')} did not arrive; set its max_alerts to 0`;
    this.#parts.log.warn(message, { groupKey });
  }

  async #add(draft: Draft, { fn, trigger }: Listener, alert: Alert): Promise<void> {
    const { journal, holds } = this.#parts;
    const now = Date.now();
    const episode = episodeOf(alert);
    const expiresAt = now + Math.max(MEMORY_MS, trigger.cooldownMs ?? 0);
    if (alert.status === 'resolved') {
      draft.state.push({ space: RESOLVED, key: episode, value: now, expiresAt });
      draft.woken.add(fn.name);
    }
    if (trigger.status !== 'any' && trigger.status !== alert.status) return;

    const key = `${trigger.id} ${episode} ${alert.status}`;
    const given = (await journal.readState(GIVEN, key)) as Given | undefined;
    const round = roundDue(given, trigger, alert, now);
    // Two peers that send at once work out the same round, so the journal drops the second by its id.
    const event = round === undefined ? undefined : alertEvent(alert, round);
    const deliver = event !== undefined && holds(trigger, trigger.if, event);
    if (deliver) draft.post.push({ event, deliveries: [admission(fn, event)] });
    const value = deliver ? { round, at: now } : given;
    if (value) draft.state.push({ space: GIVEN, key, value, expiresAt });
  }
}
