import { isDeepStrictEqual } from 'node:util';
import type { Holds } from '../dispatch/filters.ts';
import type { Envelope } from '../events/envelope.ts';
import { valueAt } from '../events/field-path.ts';
import type { ResourceAction } from '../events/types.ts';
import type { AnyObject } from '../kube/objects.ts';
import type { Subscriber } from './watch-plan.ts';

/** What a trigger remembers about an object: `becomes` was true, a finalizer was asked for, `deleting` was sent. */
export type Mark = 'true' | 'held' | 'deleting';

/** One object, as one trigger meets it. */
export interface Encounter {
  /** Absent if nothing happened that is worth an event. */
  action: Exclude<ResourceAction, 'deleting'> | undefined;
  object: AnyObject;
  previous: AnyObject | undefined;
  marks: ReadonlySet<Mark>;
  /** The event that expressions are asked about. */
  event: () => Envelope;
}

export interface Reaction {
  deliver?: ResourceAction | undefined;
  /** The finalizer goes once the delivered event is handled. */
  release?: boolean;
  chore?: 'add' | 'remove' | undefined;
  /** `start` holds the event back until the trigger's `for` has passed. */
  timer?: 'start' | 'cancel' | undefined;
  marks: Mark[];
}

const isGone = ({ action }: Encounter): boolean => action === 'deleted' || action === 'unselected';
const carries = ({ object }: Encounter, finalizer: string): boolean =>
  object.metadata.finalizers?.includes(finalizer) ?? false;

function passesOnAndChanged({ trigger }: Subscriber, action: ResourceAction, { object, previous }: Encounter): boolean {
  if (!trigger.on.includes(action)) return false;
  if (action !== 'updated' || !trigger.changed) return true;
  return trigger.changed.some((path) => !isDeepStrictEqual(valueAt(object, path), valueAt(previous, path)));
}

/** The events that a finalizer waits for. They pass every filter, or the object could never go. */
function finalizing(subscriber: Subscriber, encounter: Encounter): Reaction | undefined {
  const { action, marks, object } = encounter;
  const present = carries(encounter, subscriber.finalizer);
  const timer = marks.has('true') ? 'cancel' : undefined;
  if (action === 'deleted') return undefined;
  if (marks.has('deleting')) return { marks: ['deleting'] };
  if (object.metadata.deletionTimestamp && present)
    return { deliver: 'deleting', release: true, timer, marks: ['deleting'] };
  if (action === 'unselected' && (present || marks.has('held')))
    return { deliver: action, release: true, timer, marks: [] };
  return undefined;
}

function onBecoming(subscriber: Subscriber, encounter: Encounter, isTrue: boolean, passesIf: () => boolean): Reaction {
  const wasTrue = encounter.marks.has('true');
  if (!isTrue) return { timer: wasTrue ? 'cancel' : undefined, marks: [] };
  const action = encounter.action ?? 'existing';
  if (wasTrue || !passesOnAndChanged(subscriber, action, encounter) || !passesIf()) return { marks: ['true'] };
  return subscriber.trigger.forMs ? { timer: 'start', marks: ['true'] } : { deliver: action, marks: ['true'] };
}

function onChange(subscriber: Subscriber, encounter: Encounter, passesIf: () => boolean): Reaction {
  const { action } = encounter;
  const wanted = action !== undefined && passesOnAndChanged(subscriber, action, encounter) && passesIf();
  return { deliver: wanted ? action : undefined, marks: [] };
}

function withFinalizer(
  reaction: Reaction,
  subscriber: Subscriber,
  encounter: Encounter,
  concerned: () => boolean,
): Reaction {
  const { trigger, finalizer, finalizerWanted } = subscriber;
  const present = carries(encounter, finalizer);
  if (!finalizerWanted) return present && encounter.action !== 'deleted' ? { ...reaction, chore: 'remove' } : reaction;
  if (!trigger.finalizer || isGone(encounter) || encounter.object.metadata.deletionTimestamp) return reaction;
  // An object that is back under the selector may still be about to lose the finalizer for having left it.
  const add = (!present || encounter.action === 'created') && concerned();
  const held = add || encounter.marks.has('held');
  return { ...reaction, chore: add ? 'add' : undefined, marks: held ? [...reaction.marks, 'held'] : reaction.marks };
}

/** What one trigger does about one object. */
export function react(subscriber: Subscriber, encounter: Encounter, holds: Holds): Reaction {
  const { trigger } = subscriber;
  const final = trigger.finalizer ? finalizing(subscriber, encounter) : undefined;
  if (final) return final;

  let verdictOfIf: boolean | undefined;
  const passesIf = (): boolean => (verdictOfIf ??= !trigger.if || holds(trigger, trigger.if, encounter.event()));
  if (!trigger.becomes)
    return withFinalizer(onChange(subscriber, encounter, passesIf), subscriber, encounter, passesIf);

  const isTrue = !isGone(encounter) && holds(trigger, trigger.becomes, encounter.event());
  const reaction = onBecoming(subscriber, encounter, isTrue, passesIf);
  return withFinalizer(reaction, subscriber, encounter, () => isTrue && passesIf());
}
