import type { Alert, CloudEvent, KubeObject } from 'onkube';
import type { Action } from './settings.ts';

/** `creationTimestamp` is cut to whole seconds, so an object made in the same second may be the later of the two. */
export function mayBeMadeAfter({ metadata }: KubeObject, time: number): boolean {
  return Date.parse(metadata.creationTimestamp ?? '') + 1000 > time;
}

/** Anything done since this time answers the event: the alert's start, or after a cooldown the repeat's arrival. */
export function askedAt(event: CloudEvent<Alert>): number {
  return Date.parse((event.onkuberepeat === undefined ? undefined : event.time) ?? event.data.startsAt);
}

/** Holds the time at which an action last changed its object. Stored on users' objects, so it never changes. */
export const stampOf = (action: Action): string => `remediate.onkube.dev/${action}`;
