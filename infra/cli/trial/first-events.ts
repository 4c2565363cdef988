// What a service that starts now, with an empty journal, would be told.
import type { Holds } from '../../../shared/dispatch/filters.ts';
import type { Envelope } from '../../../shared/events/envelope.ts';
import { clusterSource } from '../../../shared/events/resource-event.ts';
import type { Terms } from '../../../shared/journal/records.ts';
import type { Cluster } from '../../../shared/kube/cluster.ts';
import { isKubeError } from '../../../shared/kube/errors.ts';
import type { AnyObject } from '../../../shared/kube/objects.ts';
import { react } from '../../../shared/relay/reaction.ts';
import { describeQuery, planWatches, type Subscriber, type WatchPlan } from '../../../shared/relay/watch-plan.ts';
import type { Service, ServiceFunction } from '../../../shared/service/service.ts';
import { formatDuration } from '../../../shared/support/duration.ts';
import { eventAbout, eventFromClock } from './made-events.ts';

export interface Errand {
  fn: ServiceFunction;
  event: Envelope;
  /** Only adds or removes the function's finalizer. */
  chore?: Terms['chore'];
  /** A finalizer that goes once the event is handled. */
  release?: string | undefined;
  /** Set if the run would not happen at once. */
  when?: string | undefined;
}

export interface Survey {
  errands: Errand[];
  notes: string[];
}

type Functions = Pick<Service, 'name' | 'functions'>;

function errandsFor(subscriber: Subscriber, object: AnyObject, source: string, holds: Holds): Errand[] {
  const { fn, trigger, finalizer } = subscriber;
  const event = eventAbout(source, { action: 'existing', object });
  const encounter = { action: 'existing', object, previous: undefined, event: () => event } as const;
  const { deliver, release, chore, timer } = react(subscriber, { ...encounter, marks: new Set() }, holds);
  const errands: Errand[] = chore ? [{ fn, event, chore: { action: chore, finalizer } }] : [];
  if (timer === 'start') errands.push({ fn, event, when: `if still so after ${formatDuration(trigger.forMs ?? 0)}` });
  if (!deliver) return errands;
  const delivered = deliver === 'existing' ? event : eventAbout(source, { action: deliver, object });
  return [...errands, { fn, event: delivered, release: release ? finalizer : undefined }];
}

async function surveyWatch(cluster: Cluster, plan: WatchPlan, holds: Holds): Promise<Survey> {
  const source = clusterSource((await cluster.identify()).uid);
  const errands: Errand[] = [];
  try {
    for await (const { items } of cluster.listPages(plan.query)) {
      errands.push(...items.flatMap((item) => plan.subscribers.flatMap((one) => errandsFor(one, item, source, holds))));
    }
  } catch (error) {
    if (!isKubeError(error, 'KindMissing')) throw error;
    return { errands: [], notes: [`${describeQuery(plan.query)} is not installed.`] };
  }
  return { errands, notes: [] };
}

function clockErrands({ name, functions }: Functions, holds: Holds): Errand[] {
  return functions.flatMap((fn) =>
    fn.triggers.flatMap((trigger) => {
      const event = eventFromClock(name, trigger);
      if (!event || !holds(trigger, trigger.if, event)) return [];
      return [{ fn, event, when: trigger.type === 'schedule' ? 'at its next tick' : undefined }];
    }),
  );
}

/** An object that several of a function's triggers select reaches it once. */
function distinct(errands: Errand[]): Errand[] {
  const identity = ({ fn, event, chore }: Errand): string =>
    JSON.stringify([fn.name, event.type, event.subject, chore]);
  return [...new Map(errands.map((errand) => [identity(errand), errand])).values()];
}

export async function firstEvents(service: Functions, cluster: Cluster, holds: Holds): Promise<Survey> {
  const surveys = await Promise.all(planWatches(service).map((plan) => surveyWatch(cluster, plan, holds)));
  return {
    errands: distinct([...surveys.flatMap(({ errands }) => errands), ...clockErrands(service, holds)]),
    notes: [...new Set(surveys.flatMap(({ notes }) => notes))],
  };
}
