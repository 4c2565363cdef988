import type { Envelope } from './envelope.ts';

/**
 * The key of an event for a function with no `keys` of its own: the object that it is about. Events that name no
 * object have no order to keep, so each is its own key.
 */
export function defaultKey(event: Envelope): string {
  if (typeof event.partitionkey === 'string') return event.partitionkey;
  return event.subject ?? event.id;
}
